"""The sections on runs, changes and episodes, against numbers that the tests work out."""

import json
import math
import re

import numpy as np
import pytest
from scipy.stats import binomtest
from selenium.webdriver import ActionChains, Keys

from tests.analysis import stories
from tests.episodes.samples import evaluation, line, sample


def tips(page, count):
    """What the chart says of the first trial's first evaluations."""
    return [page.press("#curves", Keys.RIGHT).text("#tip p") for _ in range(count)]


def test_from_a_point_to_its_episode(either, experiment):
    page = either(experiment)
    trials = page.table("#trials")
    assert (trials["lr"], trials["return"]) == (["0.1", "0.2"], ["0", "6.5"])
    assert page.table("#groups")["setting"] == ["lr=0.2", "lr=0.1"]
    assert "1 episodes are left out: later evaluations" in page.text("#notes")
    assert re.match(r"a, iteration 2\nmean 5, 95% interval \[-4.6.*\nover 4 ep", tips(page, 2)[1])
    assert trials["95% interval"] == ["all equal", "[4.4457, 8.5543]"]  # 6.5 ± 3.182 * 0.6455
    page.press("#curves", Keys.ENTER)
    assert page.text("#title") == "a, iteration 2, seed 101"
    assert page.table("#rows")["return"] == ["2", "1", "3", "14"]

    chart = page.find("#curves")[0]
    # The last point is at 0, a quarter up an axis that the intervals stretch from -4.6 to 14.6.
    height = chart.size["height"]
    corner = chart.size["width"] // 2 - 16, height // 2 - 34 - round(0.24 * (height - 50))
    ActionChains(page.browser).move_to_element_with_offset(chart, *corner).click().perform()
    assert page.rest().text("#title") == "a, iteration 10, seed 100"
    page.browser.back()
    assert page.rest().text("#title") == "a, iteration 2, seed 101"


def test_the_table_sorts_searches_and_filters(either, experiment):
    page = either(experiment).click("[data-id='sort return']").click("[data-id='sort return']")
    assert page.table("#rows")["return"][:4] == ["14", "10", "8", "7"]
    assert page.press("#search", "103").table("#rows")["return"] == ["14", "10", "8", "0"]
    assert page.choose("#trial", "b").table("#rows")["return"] == ["8"]
    assert page.choose("#ending", "cut").text("#pages") == "0 episodes"


def crashes(iteration, index):
    generator = np.random.default_rng([iteration, index])
    hits = iteration == 2 and index % 3 > 0
    infos = [{"hit": hits and t == 7, "speed": generator.normal()} for t in range(11)]
    rewards = generator.normal(size=10) - 50 * hits
    steps = {"infos": infos, "rewards": rewards, "observations": None, "actions": None}
    return sample(index, iteration=iteration, count=30, env_steps_trained=iteration**2, **steps)


@pytest.fixture
def dipping(save):
    return save(*(crashes(iteration, index) for iteration in (1, 2, 3) for index in range(30)))


def test_success_has_a_column_a_curve_and_its_place_in_the_story(either, save):
    farming, honest = stories.evaluation(1, 0.2, 30), stories.evaluation(2, 0.9, 30)
    page = either(save(*farming, *honest)).click("#dip")
    assert page.table("#rows")["success"][:30] == [f"{s:g}" for s in stories.succeeded(farming)]
    assert "but success rose from" in page.text("#comparison")
    assert page.texts("#comparison h3")[0] == "How the episodes came out:"
    low, high = binomtest(int(stories.succeeded(farming).sum()), 30).proportion_ci(method="wilson")
    assert f"[{low:.5g}, {high:.5g}]" in tips(page.go(statistic="success"), 1)[0]


def test_any_statistic_over_env_steps(either, dipping):
    page = either(dipping).press("#statistic", "max(info/speed)", Keys.ENTER)
    page.choose("#x", "env steps")
    for iteration, tip in enumerate(tips(page, 3), 1):
        highest = [max(i["speed"] for i in crashes(iteration, n).infos) for n in range(30)]
        assert f"{iteration**2} env steps\nmean {np.mean(highest):.5g}," in tip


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
    assert "mean 0.66667" in tips(page.go(statistic="info/hit > 0"), 2)[1]
    assert "Write mean(info/hit)" in page.go(statistic="info/hit").text("#runs .status")
    assert "several: info/hit, info/speed" in page.go(statistic="max(info)").text("#runs .status")
    assert "Nothing else changed clearly" in page.click("#compare").text("#comparison")

    page = opener("report", dipping).go(where="info/hit", statistic="first(info/hit)")
    assert page.click("#compare").texts("#left .status code") == [
        f"rllib-tools view {dipping}",
        f"rllib-tools compare {dipping} --trial a --iteration 1 --trial a --iteration 3",
        f"rllib-tools view {dipping}",
    ]


def test_a_mean_that_is_not_finite_and_a_partial_evaluation_say_so(either, save):
    episodes = [sample(0, rewards=[1.0, math.nan, 1.0]), sample(1), sample(2)]
    page = either(save(*episodes, sample(iteration=2, num_written=1)))
    first, second = tips(page, 2)
    assert ("mean nan" in first, "1 of them not finite" in first) == (True, True)
    assert "over 1 of 3 episodes" in second
    assert "1 episodes have a return that is not finite" in page.text("#notes")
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
    assert list(page.press("#keys", "info/x").readouts()) == ["info/cat/x"]


def test_incidents_are_marked_and_open(either, experiment):
    error = {"type": "IndexError", "message": "too hot", "traceback": "line 7", "method": "step"}
    fields = {"incident": "exception", "error": error, "evaluation_id": None, "episode_id": "i"}
    folder = experiment / "PPO_a_0/incidents"
    folder.mkdir()
    (folder / "iter_000005_exception.jsonl").write_bytes(line(sample(iteration=5, **fields)))
    page = either(experiment)
    assert page.table("#trials")["incidents"] == ["1", "0"]
    assert tips(page, 3)[2] == "a, iteration 5\nIncidents kept: 1 exception"
    page.press("#curves", Keys.ENTER)
    assert "raised at step 4: IndexError: too hot" in page.text("#episode-notes")
    assert page.table("#rows")["incident"] == ["exception"]


def test_thirty_trials_look_different_also_in_a_narrow_dark_window(opener, tmp_path):
    for trial in range(30):
        (folder := tmp_path / "sweep" / str(trial) / "episodes").mkdir(parents=True)
        (folder / "1.jsonl").write_bytes(evaluation(trial=f"trial_{trial}"))
        (folder.parent / "params.json").write_text(json.dumps({"lr": trial % 3, "seed": trial}))
    page = opener("report", tmp_path / "sweep")
    assert len({page.pixels(".swatch", i).tobytes() for i in range(30)}) == 30
    assert page.table("#groups")["runs"] == ["10"] * 3
    assert len(page.click("#groups .link").find("#trials input:checked")) == 10

    page.browser.set_window_size(400, 800)
    page.choose("#theme", "dark")
    assert page.find("section")[0].value_of_css_property("background-color")[:8] == "rgba(27,"
    assert page.browser.execute_script("return document.body.scrollWidth <= innerWidth")


def test_the_keyboard_alone_opens_an_episode_and_keeps_its_place(opener, experiment):
    page = opener("report", experiment)

    def focused():
        return page.browser.switch_to.active_element.get_attribute("data-id")

    for _ in range(60):
        if focused() != "open e-a-1-1":
            ActionChains(page.browser).send_keys(Keys.TAB).perform()
    ActionChains(page.browser).send_keys(Keys.ENTER).perform()
    assert (page.rest().text("#title"), focused()) == ("a, iteration 1, seed 101", "open e-a-1-1")


def test_it_follows_a_run_from_before_its_first_episode(opener, tmp_path):
    (run := tmp_path / "run/episodes").mkdir(parents=True)
    page = opener("view", run.parent)
    assert "no episodes yet" in page.text("#notes")
    (run / "1.jsonl").write_bytes(evaluation())
    page.until(lambda: page.text("#pages") == "3 episodes").press("#stack", Keys.END)
    with (run / "1.jsonl").open("ab") as file:
        file.write(evaluation(iteration=2) + b'{"format":1,"epis')
    page.until(lambda: page.text("#pages") == "6 episodes")
    assert "line 7, is torn" in page.text("#notes")
    assert (page.text("#title"), page.readouts()["reward/step"]) == (
        "a, iteration 1, seed 100",
        ["0.5"],
    )
    assert len(set(tips(page, 2))) == 2
