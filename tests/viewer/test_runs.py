"""The sections on runs and on what changed, against numbers that the tests work out."""

import json
import math
import re

import numpy as np
import pytest
from scipy.stats import binomtest
from selenium.webdriver import ActionChains, Keys

from tests.analysis import stories
from tests.episodes.samples import evaluation, line, sample
from tests.viewer.samples import crashes, incident, write_run


def test_from_a_point_to_its_episode(either, experiment):
    page = either(experiment)
    trials = page.table("#trials")
    assert (trials["lr"], trials["return"]) == (["0.1", "0.2"], ["0", "6.5"])
    assert page.table("#groups")["setting"] == ["lr=0.2", "lr=0.1"]
    assert "was evaluated again: 1 episode of a." in page.text("#notes")
    assert re.match(r"a, iteration 2\nmean 5, 95% interval \[-4.6.*\nover 4 ep", page.tips(2)[1])
    assert trials["95% interval"] == ["all equal", "[4.446, 8.554]"]  # 6.5 ± 3.182 * 0.6455
    page.press("#curves", Keys.ENTER)
    assert page.text("#title") == "a, iteration 2, seed 101"
    assert page.table("#rows")["return"] == ["2", "1", "3", "14"]

    chart = page.find("#curves")[0]
    # The last point is at 0, a quarter up an axis that the intervals stretch from -4.6 to 14.6.
    height = chart.size["height"]
    corner = chart.size["width"] // 2 - 22, height // 2 - 34 - round(0.24 * (height - 56))
    ActionChains(page.browser).move_to_element_with_offset(chart, *corner).click().perform()
    assert page.rest().text("#title") == "a, iteration 10, seed 100"
    page.browser.back()
    assert page.rest().text("#title") == "a, iteration 2, seed 101"


def test_success_has_a_column_a_curve_and_its_place_in_the_story(either, save):
    farming, honest = stories.evaluation(1, 0.2, 30), stories.evaluation(2, 0.9, 30)
    page = either(save(*farming, *honest)).click("#dip")
    assert page.table("#rows")["success"][:30] == [f"{s:g}" for s in stories.succeeded(farming)]
    assert "but success rose from" in page.text("#comparison")
    assert page.texts("#comparison h3")[0] == "How the episodes came out:"
    low, high = binomtest(int(stories.succeeded(farming).sum()), 30).proportion_ci(method="wilson")
    assert f"[{100 * low:.3g}%, {100 * high:.3g}%]" in page.go(statistic="success").tips(1)[0]


def test_any_statistic_over_env_steps(either, dipping):
    page = either(dipping).press("#statistic", "max(info/speed)", Keys.ENTER)
    page.choose("#x", "over env steps")
    for iteration, tip in enumerate(page.tips(3), 1):
        highest = [max(i["speed"] for i in crashes(iteration, n).infos) for n in range(30)]
        assert f"{iteration**2} env steps\nmean {np.mean(highest):.4g}," in tip


def test_a_change_leads_to_its_step(either, dipping, cli):
    page = either(dipping).click("#dip")
    said = cli("compare", dipping, "--dip").out
    assert all(text in said for text in page.texts("#comparison > p, #comparison h3"))
    assert page.text("#comparison li").startswith("info/hit  happened in 0% -> 66.7% of episodes")
    page.click("#comparison li .link")
    assert next(iter(page.readouts().items())) == ("info/hit", ["1", "0"])


def test_what_only_the_server_can_do(opener, dipping):
    page = opener("view", dipping).press("#where", "info/hit and seed < 103", Keys.ENTER)
    assert (page.table("#rows")["seed"], page.table("#rows")["first step"]) == (
        ["101", "102"],
        ["7", "7"],
    )
    assert page.click("#rows td .link").readouts()["info/hit"] == ["1"]
    assert "Did you mean 'info/hit'" in page.go(where="info/hti").text("#episodes .status")
    assert "mean 66.7%" in page.go(statistic="info/hit > 0").tips(2)[1]
    assert "Write mean(info/hit)" in page.go(statistic="info/hit").text("#runs .status")
    assert "several: info/hit, info/speed" in page.go(statistic="max(info)").text("#runs .status")
    assert "Nothing else changed clearly" in page.go().click("#compare").text("#comparison")


def test_a_mean_that_is_not_finite_and_a_partial_evaluation_say_so(either, save):
    episodes = [sample(0, rewards=[1.0, math.nan, 1.0]), sample(1), sample(2)]
    page = either(save(*episodes, sample(iteration=2, num_written=1)))
    first, second = page.tips(2)
    assert ("mean nan" in first, "1 of them not finite" in first) == (True, True)
    assert "over 1 of 3 episodes" in second
    assert "an evaluation no mean: 1 episode of a." in page.text("#notes")
    assert "a at iteration 2 (1 of 3 episodes)" in page.text("#notes")
    assert page.table("#rows")["return"][0] == "nan"


def test_agents_have_their_own_returns_and_endings(either, save):
    agents = {
        "cat": {"module": "m", "return": 2.0, "ending": "truncated"},
        "mouse": {"module": "m", "return": -2.0, "ending": "terminated"},
    }
    steps = {"observations": None, "actions": None, "infos": [{"cat": {"x": 1}}] * 2}
    episode = sample(count=1, agents=agents, rewards=[{"cat": 2.0, "mouse": -2.0}], **steps)
    page = either(save(episode), "--agent", "mouse")
    rows = page.table("#rows")
    assert [*rows["return"], *rows["return/cat"], *rows["ending/cat"]] == ["-2", "2", "truncated"]
    assert list(page.enter("#keys", "info/x").readouts()) == ["info/cat/x"]


def test_incidents_are_marked_and_open(either, experiment):
    (experiment / "PPO_a_0/incidents").mkdir()
    (experiment / "PPO_a_0/incidents/iter_000005_exception.jsonl").write_bytes(line(incident(5)))
    page = either(experiment)
    assert page.table("#trials")["kept incidents"] == ["1", "0"]
    assert page.tips(3)[2] == "a, iteration 5\nIncidents kept: 1 exception"
    page.press("#curves", Keys.ENTER)
    assert "raised at step 4: IndexError: too hot" in page.text("#episode-notes")
    assert page.table("#rows")["incident"] == ["exception"]
    assert page.readouts()["obs/1"] == ["0.7"]  # its last step


def test_thirty_trials_look_different_also_in_a_narrow_dark_window(opener, tmp_path):
    for trial in range(30):
        (folder := tmp_path / "sweep" / str(trial) / "episodes").mkdir(parents=True)
        (folder / "1.jsonl").write_bytes(evaluation(trial=f"trial_{trial}"))
        (folder.parent / "params.json").write_text(json.dumps({"lr": trial % 3, "seed": trial}))
    page = opener("report", tmp_path / "sweep")
    assert len({page.pixels(".swatch", i).tobytes() for i in range(30)}) == 30
    assert page.table("#groups")["runs"] == ["10"] * 3
    assert len(page.click("#groups .link").find("#trials input:checked")) == 10

    page.resize(400, 800).choose("#theme", "dark")
    assert page.find("section")[0].value_of_css_property("background-color")[:8] == "rgba(27,"
    assert page.browser.execute_script("return document.body.scrollWidth <= innerWidth")


def test_all_parts_go_by_the_metric_that_is_charted(opener, tmp_path):
    """The return of `a` rises while its speed falls, and `b` is faster and earns less."""

    def one(trial, iteration, index):
        speed = {"a": 9 - 3 * iteration, "b": 7}[trial] + index / 10
        steps = {"infos": [{"speed": speed}] * 4, "rewards": [0, 0, iteration + 5 * (trial == "a")]}
        return sample(index, trial=trial, iteration=iteration, count=6, **steps)

    for trial in "ab":
        episodes = [one(trial, iteration, index) for iteration in (1, 2) for index in range(6)]
        write_run(tmp_path / "sweep" / trial, episodes, lr=trial)
    page = opener("view", tmp_path / "sweep").click("#dip")
    assert page.table("#groups")["setting"] == ["lr=a", "lr=b"]
    assert "never fell" in page.text("#comparison")

    page.enter("#statistic", "max(info/speed)")
    assert page.table("#groups")["setting"] == ["lr=b", "lr=a"]
    assert page.table("#trials")["max(info/speed)"] == ["3.25", "7.25"]
    assert page.table("#rows")["max(info/speed)"][:2] == ["6", "6.1"]
    assert re.search(r"max\(info/speed\).* 6.25 to 3.25", page.text("#comparison"))
    page.press("#curves", Keys.RIGHT, Keys.ENTER)
    assert page.text("#title") == "a, iteration 1, seed 100"

    page.choose("#better", "less is better")
    assert page.table("#groups")["setting"] == ["lr=a", "lr=b"]
    assert "never rose" in page.text("#comparison")
    page.press("#curves", Keys.RIGHT, Keys.ENTER)
    assert page.text("#title") == "a, iteration 1, seed 105"
    assert next(iter(page.readouts())) == "info/speed"


def test_a_chosen_trial_or_setting_applies_to_all_parts(either, experiment):
    page = either(experiment).click("#dip").click("[data-id='setting lr=0.2']")
    assert "1 of 2 trials: b" in page.text("#scope")
    assert set(page.table("#rows")["trial"]) == {"b"}
    assert page.text("#narrowing").startswith("out of 16: only b.")
    assert page.text("#title").startswith("b, ")
    assert page.tips(1)[0].startswith("b, ")
    assert page.texts("#a-trial option") == ["b"]
    assert "iteration 10" not in page.text("#comparison")
    assert page.click("[data-id='all trials']").text("#listed") == "16 episodes"


def test_settings_at_different_iterations_show_them(either, experiment):
    groups = either(experiment).table("#groups")
    assert (groups["setting"], groups["iteration"]) == (["lr=0.2", "lr=0.1"], ["1", "10"])


@pytest.mark.parametrize("size", [(1280, 800), (400, 800)])
def test_results_stay_in_sight_beside_many_parameters(opener, tmp_path, size):
    names = ("train_batch_size_per_learner", "entropy_coeff", "vf_clip_param", "gamma", "lr")
    for n in range(4):
        trial = f"PPO_CartPole-v1_8f3a2_0000{n}"
        episodes = [sample(i, trial=trial, rewards=[1 / 3, n, 1000 * i]) for i in range(3)]
        write_run(tmp_path / "sweep" / trial, episodes, **dict.fromkeys(names, n // 2 / 7), seed=n)
    page = opener("report", tmp_path / "sweep").resize(*size)
    for table in ("#groups", "#trials"):
        interval = page.find(f"{table} td")[page.texts(f"{table} th").index("95% interval")].rect
        room = page.find(table)[0].rect
        assert interval["x"] + interval["width"] <= room["x"] + room["width"] + 1 <= size[0]


def test_numbers_are_rounded_until_exact_values_are_asked_for(either, save):
    page = either(save(sample(count=1, rewards=[1 / 3, 0, 0]))).go(episode="e-a-1-0", step=1)
    assert page.table("#rows")["return"] == page.readouts()["reward/step"] == ["0.3333"]
    assert page.find(f"#rows [title='{1 / 3}']")
    page.click("#exact")
    assert page.table("#rows")["return"] == page.readouts()["reward/step"] == [str(1 / 3)]
    assert page.table("#trials")["return"] == [str(1 / 3)]
