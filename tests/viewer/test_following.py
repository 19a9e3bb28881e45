"""The page on a run that is still training, and over a connection that drops."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys

from rllib_tools import RecordEvaluation, check, watch
from tests.episodes.samples import evaluation, sample
from tests.helpers import evaluated, ppo, python
from tests.viewer.browser import Page, chromium, serving
from tests.viewer.samples import write_run


def evaluate(run, totals, first=1, **fields):
    for iteration, total in enumerate(totals, first):
        own = {"iteration": iteration, "count": 8, **fields}
        episodes = [sample(i, rewards=[total, i - 3.5, 0], **own) for i in range(8)]
        write_run(run, episodes, f"{fields.get('run_id')}-{iteration}")
    return run


def test_it_follows_a_run_from_before_its_first_episode(opener, tmp_path):
    (run := tmp_path / "run/episodes").mkdir(parents=True)
    page = opener("view", run.parent)
    assert "no episodes yet" in page.text("#notes")
    (run / "1.jsonl").write_bytes(evaluation())
    page.until(lambda: page.text("#listed") == "3 episodes").press("#stack", Keys.END)
    with (run / "1.jsonl").open("ab") as file:
        file.write(evaluation(iteration=2) + b'{"format":1,"epis')
    page.until(lambda: page.text("#listed") == "6 episodes")
    assert "line 7, is torn" in page.text("#notes")
    assert page.text("#title") == "a, iteration 1, seed 100"
    assert page.readouts()["reward/step"] == ["0.5"]
    assert page.texts("#same-seed option")[1:] == ["a, iteration 2"]
    assert len(set(page.tips(2))) == 2


def test_new_evaluations_renew_the_dip_and_keep_the_scroll_and_the_focus(opener, tmp_path):
    page = opener("view", evaluate(tmp_path / "run", [20, 150, 291])).click("#dip")
    assert "never fell" in page.text("#comparison")
    page.click("[data-id='open e-a-3-5']")
    place = """return [document.querySelector("#rows .scroll").scrollTop,
      document.activeElement.dataset.id]"""
    before = page.browser.execute_script(place)
    evaluate(tmp_path / "run", [250, 162, 170], 4)
    page.until(lambda: "291 to 162" in page.text("#comparison"))
    assert page.browser.execute_script(place) == before
    assert before[0] > 0


def test_a_restored_connection_fills_what_had_failed(opener, tmp_path):
    page = opener("view", evaluate(tmp_path / "run", [20, 10]))
    with page.offline():
        page.click("#dip").click("[data-id='open e-a-1-5']")
        page.until(lambda: "may be out of date" in page.text("#connection"))
        assert (page.readouts(), page.text("#comparison")) == ({}, "")
    page.until(lambda: "20 to 10" in page.text("#comparison") and page.readouts())
    assert (page.text("#connection"), page.readouts()["obs/0"]) == ("", ["5"])
    assert page.texts("#same-seed option")[1:] == ["a, iteration 2"]


def test_a_run_keeps_its_name_when_another_appears(opener, tmp_path):
    run = evaluate(tmp_path / "runs/one", [1, 2], trial=None)
    page = opener("view", run.parent).click("[data-id='only default']").click("#dip")
    page.press("#curves", Keys.RIGHT, Keys.ENTER)
    evaluate(tmp_path / "runs/two", [7], 5, trial=None, run_id="second")
    page.until(lambda: len(page.table("#trials")["trial"]) == 2)
    trials = page.table("#trials")
    assert dict(zip(trials["trial"], trials["return"], strict=True))["default"] == "2"
    assert page.text("#listed") == "8 episodes"
    assert "never fell" in page.text("#comparison")


def test_a_link_opens_what_came_while_no_tab_was_open(browser, tmp_path):
    with serving(evaluate(tmp_path / "run", [50, 40])) as server:
        evaluate(tmp_path / "run", [60, 70, 80, 10, 90], 3)
        page = Page(browser, server.address).go(episode="e-a-7-2", dip="a")
        assert page.text("#title") == "a, iteration 7, seed 102"
        assert "80 to 10" in page.text("#comparison")
        browser.get("about:blank")


TEXTS = {
    "#statistic": ["return", "length", "max(info/x)", "info/cost > 0", "info/nothing"],
    "#where": ["return > 0", "info/cost > 0", "length >"],
    "#search": ["1", "trunc", "nothing"],
    "#keys": ["info/*", "reward/step obs/1", "*"],
    "#step": ["2", "500"],
}
KEYS = [Keys.RIGHT, Keys.RIGHT, Keys.DOWN, Keys.END, Keys.ENTER, Keys.ESCAPE, "+", "0"]
# Play moves the cursor by itself, and a replay and a large picture have their own tests.
USABLE = """return [...document.querySelectorAll(arguments[0])].filter(
  (e) => e.checkVisibility() && !e.disabled && !e.matches("#play, .skip, #picture-name"))"""


def act(page, generator):
    """Does one thing that a user could, and says what."""

    def any_of(selector):
        return generator.choice(page.browser.execute_script(USABLE, selector) or [None])

    way = generator.choice(["click"] * 4 + ["choose"] * 2 + ["type", "keys", "drag", "back"])
    section = generator.choice(
        ["header", "#findings", "#runs", "#changed", "#episodes", "#episode"]
    )
    if way == "click" and (button := any_of(f"{section} :is(button, [type=checkbox])")):
        said = button.text
        page.browser.execute_script("arguments[0].click()", button)
    elif way == "choose" and (select := any_of("select")):
        option = generator.choice(select.find_elements("tag name", "option"))
        said = option.text
        option.click()
    elif way == "type":
        field = generator.choice(list(TEXTS))
        page.enter(field, said := generator.choice(TEXTS[field]))
    elif way == "drag" and (chart := any_of("#curves, .series canvas")):
        start, said = generator.randint(-250, 0), generator.choice([0, 60, 200])
        pointer = ActionChains(page.browser, 0).move_to_element_with_offset(chart, start, 0)
        pointer.click_and_hold().move_by_offset(said, 0).release().perform()
    elif way == "back" and page.browser.execute_script("return navigation.canGoBack"):
        said = page.browser.back()
    else:
        page.press(any_id := generator.choice(["#curves", "#stack"]), *generator.sample(KEYS, 4))
        said = any_id
    return way, said


def assert_equals_a_fresh_load(page, fresh):
    """The page has some seconds for that, since it looks for news only now and then."""
    page.browser.execute_script("document.activeElement.blur()")
    ActionChains(page.browser, 0).move_to_element(page.find("h1")[0]).perform()
    deadline = time.monotonic() + 30
    while True:
        fresh.browser.get("about:blank")
        fresh.browser.get(page.browser.current_url)
        expected, shown = fresh.rest().shown(), page.rest().shown()
        if shown == expected or time.monotonic() > deadline:
            assert shown == expected, page.browser.current_url
            return


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_after_each_random_step_the_page_equals_a_fresh_load(opener, build, log, tmp_path, seed):
    def start(name):
        config = evaluated(ppo(log=log), RecordEvaluation(), episodes=4).debugging(seed=len(runs))
        runs.append(build(watch(config, output_dir=tmp_path / "runs" / name, when="info/x > 3")))

    generator, runs = random.Random(seed), []
    start("first")
    runs[0].train()
    page = opener("view", tmp_path / "runs").resize(1500, 2600)
    with chromium() as other, ThreadPoolExecutor(1) as trainer:
        fresh = Page(other, page.address).go().resize(1500, 2600)
        for step in range(30):
            if step == 10:
                start("second")
            training = trainer.submit(runs[-1 - step % len(runs)].train) if step % 5 < 2 else None
            with page.offline() if generator.random() < 0.25 else contextlib.nullcontext():
                for _ in range(generator.randint(1, 3)):
                    # The page may be drawn again between finding an element and using it.
                    with contextlib.suppress(StaleElementReferenceException):
                        print(step, act(page, generator))
            if training:
                training.result()
            assert_equals_a_fresh_load(page, fresh)

    shown = page.go(exact=1, sort="return", page=0).table("#rows")["return"]
    logged = sorted(episode.total for episode in log.episodes(mode="eval"))
    assert list(map(float, shown)) == pytest.approx(logged[:50])


SWEEP = """
import sys, time
from pathlib import Path
import ray
from ray import tune
from rllib_tools import watch
from tests.helpers import ppo

folder = Path(sys.argv[1])

def wait(*, result, **_):
    while result["training_iteration"] == 3 and not (folder / "go on").exists():
        time.sleep(0.2)

config = ppo().training(lr=tune.grid_search([0.01, 0.001])).evaluation(evaluation_interval=4)
config = watch(config.callbacks(on_train_result=wait))
ray.init(num_cpus=4, include_dashboard=False)
run_config = tune.RunConfig("sweep", str(folder / "runs"), stop={"training_iteration": 8})
tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
"""


@pytest.mark.slow
def test_a_live_sweep_from_before_its_first_evaluation_to_its_end(opener, tmp_path, cli):
    def wait_for(iteration):
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            with contextlib.suppress(StaleElementReferenceException, KeyError, IndexError):
                if page.table("#trials")["iteration"] == [str(iteration)] * 2:
                    return page.rest()
            time.sleep(0.5)
        return pytest.fail(f"The page never showed iteration {iteration}: {page.text('#trials')}")

    (tmp_path / "runs").mkdir()
    page = opener("view", tmp_path / "runs")
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(python, "-c", SWEEP, tmp_path)
        try:
            wait_for(2)
            rows, table = cli("ls", "runs", "--json").data, page.table("#trials")
            assert table["trial"] == [row["trial"] for row in rows]
            assert list(map(float, table["training's return"])) == pytest.approx(
                [row["training_return_mean"] for row in rows], rel=1e-3
            )
            assert "shown by training's return" in page.text("#notes")
            assert "ranking is by training's return" in page.text("#groups")
            assert page.pixels("#figures canvas").any()
            assert "in 4 iterations of 2 trials" in page.text("#verdict")
        finally:
            (tmp_path / "go on").touch()
        sweep.result()
    wait_for(8)
    page.until(lambda: "16 iterations" in page.text("#verdict"))
    assert page.text("#verdict") == check(tmp_path / "runs").summary()
    assert page.table("#trials")["trial"] == table["trial"]
    assert "training" not in page.text("#groups").partition("\n")[0]
