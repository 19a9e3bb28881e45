"""What the page opens on: findings, the figures of training, checkpoints and branches."""

import json
import math

import pytest
from selenium.webdriver import ActionChains

from rllib_tools import hand_over
from rllib_tools.episodes.episode import with_fields
from tests.checks.runs import evaluate, rows_of, trial, write_rows
from tests.checks.test_episodes import with_reading
from tests.episodes.samples import line, sample
from tests.evaluation.cliff import FATAL, SAFE, by_hand, cliff, save_policy
from tests.evaluation.test_hard_starts import write
from tests.viewer.samples import incident, write_run
from tests.viewer.test_server import fetch


def test_a_finding_leads_to_its_episode_and_series(either, tmp_path, cli):
    evaluate(tmp_path / "run", with_reading(lambda seen: 5e4 + seen[0]))
    page = either(tmp_path / "run").resize(1280, 800)
    (finding,) = cli("check", tmp_path / "run", "--json", status=1).data["findings"]
    assert finding["text"] in page.text(".finding summary")
    assert page.text("#verdict") == "Found 1 problem and no notes in 8 evaluation episodes."
    assert page.find(".finding > .link")[0].rect["y"] < 300
    name, (value,) = next(iter(page.click(".finding > .link").readouts().items()))
    assert (name, float(value)) == ("obs/4", pytest.approx(5e4, abs=1))


def test_a_finding_leads_to_its_figure_on_the_axis_of_the_evaluations(either, tmp_path):
    run = trial("ppo_pendulum", tmp_path / "run")
    results = rows_of(run)
    first, last = (results[at]["training_iteration"] for at in (0, -1))
    write_run(run, [sample(iteration=at, count=1) for at in (first, last)])
    page = either(run).click(".finding > .link")
    assert "vf_loss" in page.text("#figures")

    def tip_at_the_right_end(canvas):
        for height in range(-60, 60, 15):
            place = canvas.size["width"] // 2 - 22, height
            ActionChains(page.browser, 0).move_to_element_with_offset(canvas, *place).perform()
            if f"iteration {last}" in page.rest().text("#tip"):
                return page.text("#tip p")
        return None

    assert page.texts("#add-figure option")[1].startswith("training's return")
    page.choose("#add-figure", "learners/default_policy/entropy")
    said = tip_at_the_right_end(page.click("#exact").find("#figures canvas")[-1])
    assert said.endswith(f": {results[-1]['learners']['default_policy']['entropy']}")
    assert "1.5, in one episode" in tip_at_the_right_end(page.find("#curves")[0])


def test_figures_and_crashes_follow_a_restore(opener, tmp_path):
    """The run got to iteration 20, went back to 3, and has come to 6 since."""
    run = trial("ppo_cartpole", tmp_path / "run")
    results = rows_of(run)
    again = [row | {"iterations_since_restore": n} for n, row in enumerate(results[3:6], 1)]
    write_run(write_rows(run, results + again), [sample(count=1)])
    (run / "incidents").mkdir()
    for iteration, day in ((7, 1), (4, 2)):
        crash = with_fields(incident(iteration), written_at=f"2026-01-0{day}T00:00:00+00:00")
        (run / f"incidents/iter_{iteration:06}_exception.jsonl").write_bytes(line(crash))
    page = opener("view", run).click(".finding > .link")
    assert "Iterations 4-7: 2 such episodes kept" in page.text(".finding")
    assert page.text("#title").startswith("a, iteration 4,")
    answer = fetch(page, '/api/training?figure="learners/default_policy/policy_loss"&trials=[]')[1]
    losses = [each["learners"]["default_policy"]["policy_loss"] for each in results[:6]]
    assert json.loads(answer)["a"]["values"] == losses


def test_a_run_is_checked_also_if_none_of_its_episodes_is_picked(either, tmp_path):
    evaluate(tmp_path / "runs/broken", with_reading(lambda seen: 5e4 + seen[0]))
    write_run(tmp_path / "runs/other", [sample(count=1)])
    page = either(tmp_path / "runs", "--worst")
    assert page.table("#trials")["trial"] == ["a"]
    assert page.text("#verdict").startswith("Found 1 problem")
    assert page.texts(".finding p")[0] == "In default."
    said = either(tmp_path / "runs", "--trial", "a").text("#verdict")
    assert said.startswith("Found no problems")
    assert "That is of a alone." in said


def test_the_findings_are_those_of_check_whichever_side_is_shown(either, save):
    """Only the mouse's return is finite, so its page must not hide the cat's."""
    agents = {
        name: {"module": "m", "return": total, "ending": "terminated"}
        for name, total in (("cat", math.inf), ("mouse", 1.0))
    }
    steps = dict.fromkeys(("observations", "actions", "infos"))
    path = save(sample(count=1, agents=agents, rewards=[{"cat": math.inf, "mouse": 1.0}], **steps))
    assert "a return is inf" in either(path, "--agent", "mouse").text(".finding")


@pytest.fixture
def policies(build, tmp_path):
    algorithm = build(cliff(length=30))
    return [save_policy(algorithm, tmp_path / n, a) for n, a in (("old", SAFE), ("new", FATAL))]


def test_checkpoints_stand_side_by_side_under_each_condition(opener, cli, policies):
    cli("evaluate", *policies, "-n", 3, "--vary", "length=10,20", "-o", "scores")
    for command in ("report", "view"):
        page = opener(command, "scores")
        assert (page.text("#runs-title"), page.text("#groups")) == ("Checkpoints", "")
        scores = page.table("#trials")
        assert scores["checkpoint"] == ["old", "new"]
        assert scores["length=10"] == ["10 all equal", "0 all equal"]
        assert scores["length=20"] == ["20 all equal", "0 all equal"]
        assert [tip[:13] for tip in page.tips(2)] == ["old length=10", "new length=10"]
        assert page.click("[data-id='score old length=20']").table("#rows")["return"] == ["20"] * 3
    assert "10 to 0" in page.click("#compare").text("#comparison")


def test_a_folder_of_handover_opens_on_its_branches(opener, policies, tmp_path):
    path = write(tmp_path / "lost", [by_hand(3, 12, length=30)])
    hand_over(path, to=policies[0], output=tmp_path / "branches")
    for command in ("view", "report"):
        page = opener(command, tmp_path / "branches")
        assert page.text("#runs-title") == "Branches"
        assert page.text("#title").startswith("step 12")
        rows = page.table("#rows")
        outcomes = dict(zip(rows["branch"], rows["success"], strict=True))
        assert (outcomes["step 12"], outcomes["step 13"], outcomes["recorded"]) == ("1", "0", "0")
        page.click("#rows td .link", 2 * rows["branch"].index("step 12"))
        assert page.find("#step")[0].get_attribute("value") == "12"
        assert "parts at step 13, in action" in page.text("#legend")
