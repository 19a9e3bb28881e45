"""The page opens on its answer, at 1280 by 800."""

import math
import shlex
from pathlib import Path

import numpy as np
import pytest

from rllib_tools import check, compare, evaluate_policy, hand_over
from rllib_tools.episodes.episode import with_fields
from rllib_tools.evaluation.writer import JsonlWriter
from rllib_tools.viewer import report
from tests.checks.runs import balance, rows_of, trial, write_rows
from tests.checks.shop import Shop
from tests.episodes.samples import line, sample
from tests.viewer.samples import incident, write_run

NO_STEPS = {"observations": None, "actions": None}
IS_IN_SIGHT = """
const { top, bottom } = document.querySelector(arguments[0]).getBoundingClientRect();
return top >= -1 && Math.min(bottom, top + 100) <= innerHeight"""


def in_sight(page, selector):
    return page.until(lambda: page.browser.execute_script(IS_IN_SIGHT, selector))


def opened_at(page):
    """The cursor's step, and the first series with its value there."""
    name, values = next(iter(page.readouts().items()))
    return int(page.find("#step")[0].get_attribute("value")), name, values[0]


def drive(index=0, low=-5.0, **fields):
    """Of 40 infos, the last ones show something at step 7."""
    infos = [{f"a{n}": n for n in range(40)} | {"gap": 0.0, "phase": "on"} for _ in range(11)]
    infos[7] |= {"gap": low, "phase": "parked"}
    return sample(index, **{"count": 3, "infos": infos, "rewards": [1.0] * 10} | NO_STEPS | fields)


def keep(run, *episodes):
    (run / "incidents").mkdir()
    for each in episodes:
        (run / f"incidents/iter_{each.iteration:06}_{each.incident}.jsonl").write_bytes(line(each))
    return run


def test_a_condition_opens_at_its_step_with_its_series_and_a_sentence(either, save):
    page = either(save(drive(count=1)), "--where", "info/* < -3").resize(1280, 800)
    assert opened_at(page) == (7, "info/gap", "-5")
    assert "`info/* < -3` first holds at step 7" in in_sight(page, "#episode-notes").text(".notes")


def test_an_incident_opens_where_it_met_its_condition_and_errors_can_be_searched(opener, tmp_path):
    kept = with_fields(drive(iteration=9), incident="condition", when="info/gap < 0")
    kept = with_fields(kept, episode_id="kept", evaluation_id=None)
    run = keep(write_run(tmp_path / "run", [sample(count=1)]), kept, incident(2), incident(3))
    page = opener("report", run).go(episode="kept", kind="incidents")
    assert opened_at(page) == (7, "info/gap", "-5")
    assert (
        page.press("#search", "indexerror").table("#rows")["error"] == ["IndexError: too hot"] * 2
    )
    step = page.click(".finding > .link").find("#step")[0].get_attribute("value")
    assert f"at step {step} (the last before" in page.text(".finding > .link")


@pytest.mark.long
def test_a_search_in_text_shows_the_text_and_a_slip_gets_a_note(opener, save):
    page = opener("view", save(drive(count=1))).enter("#where", '"park" in info/*')
    assert opened_at(page.click("#rows td .link")) == (7, "info/phase", "parked")
    said = page.enter("#where", 'info/phase == "parkd"').text("#pages")
    assert "never 'parkd'" in said and "parked" in said


def test_it_opens_the_worst_by_what_was_asked(opener, save):
    rewards = {(i, s): [float(3 * i + s)] * 10 for i in (1, 2) for s in range(3)}
    path = save(*(drive(s, s * 2 - 9, iteration=i, rewards=r) for (i, s), r in rewards.items()))
    assert opener("report", path, "--cost", "min(info/gap)").text("#legend").startswith("return 80")
    assert opener("report", path, "--worst", "-n", 5).text("#legend").startswith("return 30")


def test_findings_of_nan_show_the_value_and_keep_the_readers_figures(opener, tmp_path):
    run = trial("ppo_cartpole", tmp_path / "run")
    rows = rows_of(run)
    for row in rows[15:]:
        row["learners"]["default_policy"]["total_loss"] = math.nan
    write_run(write_rows(run, rows), [drive(count=1, rewards=[1.0] * 4 + [math.nan] * 6)])
    page = opener("report", run).resize(1280, 800).enter("#statistic", "vf_loss")
    assert page.texts("#figures b") == ["learners/default_policy/vf_loss"]
    assert opened_at(page.click(".finding > .link")) == (5, "reward/step", "nan")
    page.click(".finding > .link", 1)
    assert [name.rpartition("/")[2] for name in page.texts("#figures b")] == [
        "vf_loss",
        "total_loss",
    ]
    in_sight(page, "#figures canvas:last-of-type")
    # Crosses stand under the axis' floor, where nothing else has the trial's colour.
    pixels = page.pixels("#figures canvas", 1)[-28:-16, -200:]
    assert (pixels[..., 2].astype(int) - pixels[..., 0] > 100).any()


def test_the_largest_dip_is_of_all_trials_and_comes_into_sight(opener, tmp_path):
    for name, fall in (("a", 1), ("b", 9), ("c", 3)):
        means = enumerate((10, 10 - fall), 1)
        own = [
            drive(
                s, trial=name, iteration=i, rewards=[mean + s / 9] * 10, episode_id=f"{name}{i}{s}"
            )
            for i, mean in means
            for s in range(3)
        ]
        write_run(tmp_path / "runs" / name, [with_fields(e, run_id=f"run-{name}") for e in own])
    page = opener("report", tmp_path / "runs").resize(1280, 600).click("#dip")
    assert in_sight(page, "#comparison").texts("#comparison h3")[0] == "In b"
    page.resize(390, 800).browser.get("about:blank")
    in_sight(page.go(episode="b20", step=7), "#episode")


def test_many_agents_leave_the_loser_and_the_parting_in_sight(opener, save):
    names = [f"blue team/{n}" for n in range(24)]

    def game(iteration):
        paid = {name: -5.0 * iteration if name.endswith("17") else 1.0 for name in names}
        agents = {
            name: {"module": "m", "return": total, "ending": "truncated", "length": 1}
            for name, total in paid.items()
        }
        return sample(
            iteration=iteration, count=1, agents=agents, rewards=[paid], infos=None, **NO_STEPS
        )

    page = opener("report", save(game(1), game(2))).resize(1280, 800)
    _, overlay, loser, *_ = page.go(episode="e-a-1-0", over="e-a-2-0").texts("#legend li")
    assert "parts at step 1" in overlay
    assert loser == "blue team/17: return -5, truncated return -10, truncated"
    for ending, count in (("truncated", 2), ("cut", 0)):
        page.enter("#where", f'`ending/blue team%2F17` == "{ending}"')
        assert page.text("#listed") == f"{count} episodes"


def test_a_report_says_which_steps_it_lacks_with_a_command_that_works(
    opener, save, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(report, "MAX_EPISODES", 2)
    path = save(*(drive(count=1, iteration=i) for i in range(1, 5)))
    (tmp_path / "elsewhere").mkdir()
    page = opener("report", path.relative_to(tmp_path), "-o", "elsewhere/r.html")
    lacking = next(each for each in page.texts("#same-seed option") if "not in this file" in each)
    command = page.choose("#same-seed", lacking).text("#legend code")
    monkeypatch.chdir(tmp_path / "elsewhere")
    cli(*shlex.split(command)[1:])


def test_a_share_is_a_percentage_throughout(opener, save):
    path = save(*(drive(s, -5.0 * (s > 0), count=4) for s in range(4)))
    page = opener("report", path, "--metric", "min(info/gap) < 0")
    assert page.table("#trials")["min(info/gap) < 0"] == ["75%"]
    assert "mean 75%" in page.tips(1)[0]


def test_a_baseline_is_a_level_line_on_the_runs_curve(opener, tmp_path):
    own = [drive(s, iteration=i, rewards=[5.0 * (i - 1)] * 10) for i in (1, 2) for s in range(3)]
    run = write_run(tmp_path / "run", own)
    evaluate_policy(balance, "CartPole-v1", 2, env_config={"max_episode_steps": 25}, output_dir=run)
    page = opener("report", run)
    assert (page.text("#runs-title"), page.text("#title")[:2]) == ("Runs", "a,")
    assert "another env or config than the others: balance" in page.text("#notes")
    colour = page.pixels("#trials .swatch", page.table("#trials")["trial"].index("balance"))[7, 3]
    rows = (np.abs(page.pixels("#curves")[..., :3].astype(int) - colour[:3]).sum(-1) < 30).sum(1)
    # Halfway between the returns 0 and 50, and dashed across the chart.
    assert rows.max() > 200 and rows.argmax() == pytest.approx((22 + 230 - 34) / 2, abs=3)


def test_a_handover_opens_on_what_the_command_said(opener, tmp_path):
    lost = evaluate_policy("constant:0", "CartPole-v1", 1, env_config={"max_episode_steps": 60})
    found = hand_over(lost, to=balance, trust=True, metric="length > 30", output=tmp_path / "b")
    page = opener("report", tmp_path / "b").resize(1280, 800)
    assert in_sight(page, "#answer").texts("#answer p") == found.sentences()
    assert page.find("#statistic")[0].get_attribute("placeholder") == "length > 30"
    assert opened_at(page)[:2] == (found.last_good_step, "action/0")
    assert page.text("#title").startswith(f"step {found.last_good_step}")
    colours = [each.get_attribute("style") for each in page.find("#legend li")]
    assert ["#2f7de1" in each for each in colours] == [False, True]
    alone = opener("report", tmp_path / "b", "--where", "length > 30", "-o", "some.html")
    assert len(alone.texts("#legend li")) == 1


def test_the_command_of_an_envs_finding_opens_the_pair_where_it_parts(opener, cli):
    (problem,) = check(env=Shop, env_config={"bug": "leak"}, seconds=300).problems
    _, _, folder, *ids = shlex.split(problem.command)
    assert cli("check", folder, "--json", status=1).data["findings"][0]["text"] == problem.text
    page = opener("report", Path(folder), *ids).resize(1280, 800)
    assert problem.text in page.text(".finding")
    assert "parts at step 0, in obs" in in_sight(page, "#legend").text("#legend")
    assert opened_at(page)[:2] == (0, "obs/0")
    assert "parts at step 0" in page.go(over=None).click(".finding > .link").text("#legend")


def test_episodes_without_an_iteration_are_compared(tmp_path):
    for name, reward in (("old", 1.0), ("new", 2.0)):
        with JsonlWriter(tmp_path / name) as writer:
            for s in range(3):
                writer.write(drive(s, iteration=None, rewards=[reward + s] * 10))
    assert compare(tmp_path / "old", tmp_path / "new").to_dict()["difference"] == 10
