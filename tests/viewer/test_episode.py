"""One episode on the page, against the text of its file and the pixels that are drawn."""

import json
import math
import shlex

import gymnasium
import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from rllib_tools.analysis.difference import Course, parting
from rllib_tools.episodes.naming import matches
from rllib_tools.viewer import held
from tests.episodes.samples import round_trip, sample

LENGTH = 5000
ABSENT = "\N{EN DASH}"


def awkward():
    generator = np.random.default_rng(0)
    infos = [
        {
            "spike": 9.5 if t == 3333 else generator.normal() / 100,
            "clock": 1798221177 + t / LENGTH,
            "nanos": 1798221177_000_000_001 + t,
            "odd": {100: math.nan, 102: -math.inf, 103: -0.0, 104: "none"}.get(t, t / 7),
            "flag": t == 3333,
            "note": f"line {t}\n" + "long " * 40,
            **({"rare": t / 3} if 1000 <= t < 2000 or t == 4000 else {}),
        }
        for t in range(LENGTH + 1)
    ]
    return sample(
        count=1,
        infos=infos,
        observations=generator.normal(2, 1, (LENGTH + 1, 1)).astype(np.float32),
        actions=generator.integers(4, size=LENGTH),
        rewards=generator.normal(size=LENGTH).astype(np.float32),
    )


def test_every_readout_is_the_text_in_the_file(either, save):
    path = save(awkward())
    record = json.loads(path.read_text(), parse_float=str, parse_int=str)

    def written(value):
        if isinstance(value, dict):
            return value.get("value") or str(int(value["hex"], 16))
        return str(int(value)) if isinstance(value, bool) else value.removesuffix(".0")

    page = either(path)
    page.browser.set_window_size(1500, 2000)
    for step in (0, 1, 99, 100, 101, 102, 103, 104, 999, 1000, 3332, 3333, 3334, 4000, LENGTH):
        expected = {
            "info/rare": ABSENT,
            **{f"info/{key}": written(value) for key, value in record["infos"][step].items()},
            "obs/0": written(record["observations"][step][0]),
            "action/0": record["actions"][step - 1] if step else ABSENT,
            "reward/step": written(record["rewards"][step - 1]) if step else ABSENT,
        }
        shown = page.go(episode="e-a-1-0", step=step).readouts()
        del shown["reward/cumulative"]
        assert shown == {name: [text] for name, text in expected.items()}


def test_what_is_drawn(opener, save):
    page = opener("report", save(awkward()))

    def drawn(name, least=100, **view):
        """For each pixel whether it is inked, and the step at the middle of each column."""
        ink = page.go(episode="e-a-1-0", keys=name, **view).pixels(".series canvas")[..., 3] > least
        first, last = view.get("zoom", (0, LENGTH))
        return ink, first - 0.5 + (np.arange(ink.shape[1]) + 0.5) / ink.shape[1] * (
            last - first + 1
        )

    for name in ("info/spike", "info/flag"):
        ink, steps = drawn(name)
        high = steps[ink[:30].any(axis=0)]
        assert len(high) and np.abs(high - 3333).max() < 2 * (steps[1] - steps[0])

    ink, _ = drawn("action", least=220)
    levels = np.flatnonzero(ink.mean(axis=1) > 0.5)
    assert (np.diff(levels) > 1).sum() + 1 == 4

    ink, steps = drawn("info/clock")
    assert np.ptp(np.flatnonzero(ink.any(axis=1))) > 30

    ink, steps = drawn("info/rare")
    inked = steps[ink.any(axis=0)]
    assert (((inked > 980) & (inked < 2020)) | (np.abs(inked - 4000) < 20)).all()
    assert (inked > 3000).any()

    # A NaN leaves a gap and a cross, and its neighbours stay.
    ink, steps = drawn("info/odd", zoom=(97, 101))
    assert set(steps[ink[8:].any(axis=0)].round()) == {97, 98, 99, 101}
    assert 100 in steps[ink[:4].any(axis=0)].round()


def test_the_cursor_the_zoom_and_the_address(either, save):
    page = either(save(awkward())).press("#keys", "info/nanos")
    stack, browser = page.find("#stack")[0], page.browser

    def step():
        return int(page.readouts()["info/nanos"][0]) - 1798221177_000_000_001

    def at(share):
        return ActionChains(browser).move_to_element_with_offset(
            stack, round(stack.size["width"] * (share - 0.5)), 20
        )

    at(0.25).perform()
    assert step() == pytest.approx(LENGTH / 4, abs=15)
    at(0.5).click().perform()
    at(0.9).perform()
    pinned = step()
    assert pinned == pytest.approx(LENGTH / 2, abs=15)
    page.press("#stack", Keys.RIGHT, Keys.RIGHT, Keys.SHIFT + Keys.LEFT)
    assert step() == pinned - 8
    page.press("#stack", "+" * 14)
    assert page.texts("#axis span:not([hidden])") == [str(pinned + i) for i in (-9, -8, -7)]

    browser.refresh()
    assert (page.rest().texts("#axis span")[0], step()) == (str(pinned - 9), pinned - 8)
    browser.back()
    assert len(page.rest().texts("#axis span")) > 3
    stack = page.press("#stack", "0", Keys.ESCAPE).find("#stack")[0]
    at(0.2).click_and_hold().move_by_offset(stack.size["width"] // 5, 0).release().perform()
    assert {1200, 1800} <= set(map(int, page.rest().texts("#axis span"))) <= set(range(980, 2020))


def test_episodes_on_top_keep_their_colours_and_the_zoom(either, experiment):
    page = either(experiment).go(episode="e-a-2-3", zoom=(1, 3), step=3, keys="reward/step")
    page.choose("#same-seed", "a, iteration 1").choose("#same-seed", "b, iteration 1")
    page.click("[data-id='top e-a-1-0']")
    assert page.readouts() == {"reward/step": ["14", "10", "8", "1"]}
    partings = [text.partition("; ")[2] for text in page.texts("#legend li")[1:]]
    assert [text[:23] for text in partings] == [
        *["parts at step 3, in rew"] * 2,
        "parts at step 0, in obs",
    ]
    assert len(page.find(".mark:not([hidden])")) == 2

    def colours():
        return [each.get_attribute("style") for each in page.find(".readouts span")]

    before = colours()
    page.click("#legend .link").click("[data-id='open e-a-1-2']")
    assert page.readouts() == {"reward/step": ["3", "8", "1"]}
    assert colours() == [before[0], *before[2:]]
    assert page.texts("#axis span") == ["1", "2", "3"]


def test_the_offline_file_parts_episodes_where_compare_does():
    generator = np.random.default_rng(0)
    values = [-1, -2, 1, 1.0, True, 0.0, -0.0, math.nan, "1", None, (1, 2), np.ones(2), 2**60 + 1]

    def one(index):
        length = generator.integers(2, 4)
        infos = [{"a": 1, "b": 2} for _ in range(length + 1)]
        infos[generator.integers(1, 3)] = {"b": 2, "a": values[generator.integers(len(values))]}
        frames = np.zeros((length + 1, 9, 9, 3), np.float32) * (-1) ** index
        frames[-1, 8, 8, 2] = generator.random() < 0.3
        steps = {"actions": None if index % 7 == 0 else [0, int(index % 5 == 0), 0][:length]}
        return round_trip(sample(infos=infos, observations=frames, rewards=None, **steps))

    episodes = [one(index) for index in range(60)]
    courses, found = list(map(Course, episodes)), set()
    for i, j in np.ndindex(60, 60):
        expected = parting(episodes[i], episodes[j])
        expected = expected and (expected.step, expected.field.partition("/")[0])
        assert courses[i].parting(courses[j]) == expected
        found.add(expected and expected[1])
    assert found == {None, "action", "obs", "info", "length"}


def test_the_offline_filter_takes_the_patterns_of_keys(opener, experiment):
    generator = np.random.default_rng(0)
    names = [
        "info/a",
        "info/ab",
        "info/a/b",
        "obs/1",
        "obs/10",
        "info/x[1]",
        "info/é.(+",
        "obs/a/1",
    ]
    pieces = ["info", "obs", *"//**?ab1[]!-.é(+", "[0-9]", "[!a]", "x[1]", "/*", "info/", "obs/"]
    patterns = ["".join(generator.choice(pieces, generator.integers(1, 5))) for _ in range(3000)]
    cases = [(p, name, team) for p in patterns for name in names for team in (False, True)]
    script = """const [cases, done] = arguments;
      import("viewer/patterns.js").then(({ matches }) => done(cases.map((e) => matches(...e))))"""
    page = opener("report", experiment)
    page.browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})
    page.browser.refresh()
    found = page.browser.execute_async_script(script, cases)
    page.browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": False})
    assert [case for case, ours in zip(cases, found, strict=True) if ours != matches(*case)] == []
    assert sum(found) > 1000


def test_text_stays_text(either, save):
    nasty = "</script><img src=x onerror=document.title='run'><i>$data</i>&amp;"
    page = either(
        save(sample(count=1, trial=nasty, infos=[{"<i>key": nasty, "a\n`": 1, "b\t[": 1}] * 4))
    )
    assert page.readouts()["info/<i>key"] == page.table("#rows")["trial"] == [nasty]
    assert page.table("#trials")["trial"] == [nasty]
    assert page.text("#title").startswith(nasty)
    assert (len(page.find("img")), page.find("i")) == (1, [])


def test_what_a_report_leaves_out_comes_with_the_command_that_gets_it(
    opener, cli, save, monkeypatch
):
    def wide(index):
        observations = np.random.default_rng(index).normal(size=(401, 5)).round(3)
        steps = {"observations": observations, "actions": None, "infos": None}
        return sample(index, rewards=[float(index)] * 400, **steps)

    def follow(selector):
        command = shlex.split(page.texts(f"{selector} code")[-1])
        return opener(*command[1:])

    monkeypatch.setattr(held, "SERIES_BYTES", 12_000)
    path = save(*map(wide, range(3)))
    page = opener("report", path)
    assert "the steps of 2 of the 3 episodes" in page.text("#notes")
    assert list(page.readouts())[-1] == "obs/4"
    assert "This series is not in this file" in page.texts(".series")[-1]
    page = follow(".series").go(episode="e-a-1-0", step=400)
    assert page.readouts() == {"obs/4": [str(wide(0).observations[400, 4])]}

    page = opener("report", path)
    page.click("#rows .left-out .link")
    assert page.readouts() == {}
    page = follow("#episode")
    assert page.text("#title") == "a, iteration 1, seed 101"


def test_image_observations_as_recorded(either, save):
    frames = np.random.default_rng(0).integers(256, size=(4, 12, 10, 3), dtype=np.uint8)
    steps = [{"camera": frame, "depth": frame[..., :1] / 2, "speed": 1.0} for frame in frames]
    page = either(save(sample(count=1, observations=steps)))
    assert "obs/camera has the shape (12, 10, 3)" in page.text("#more")
    page.press("#stack", Keys.RIGHT, Keys.RIGHT)
    assert (page.pixels("#frame")[..., :3] == frames[2]).all()
    assert page.find("#frame")[0].size["width"] == page.find("#picture")[0].size["width"]
    page.click("#play").until(lambda: page.text("#caption") == "Step 3: obs/camera as recorded")
    assert (page.pixels("#frame")[..., :3] == frames[3]).all()
    page.choose("#picture-name", "obs/depth")
    assert np.abs(page.pixels("#frame")[..., 0] - frames[3, ..., 0].astype(int)).max() <= 2


def test_a_replay_is_shown_only_if_it_matches_the_record(opener, save):
    env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    observations, frames = [env.reset(seed=100)[0]], [env.render()]
    for _ in range(6):
        observations.append(env.step(1)[0])
        frames.append(env.render())
    steps = {"observations": observations, "actions": [1] * 6, "rewards": [1.0] * 6}
    fields = {**steps, "infos": None, "terminated": False, "env_id": "CartPole-v1"}
    episodes = sample(0, **fields), sample(1, **fields), sample(2, env_id="my_envs:Env")
    page = opener("view", save(*episodes)).go(episode="e-a-1-0", picture="replay", step=5)
    assert (page.pixels("#frame")[..., :3] == frames[5]).all()
    assert (frames[5] != frames[4]).any()
    for index, reason in ((1, "differs at step 0"), (2, "may not make us import anything")):
        page.click(f"[data-id='open e-a-1-{index}']")
        assert reason in page.text("#picture .status")
        assert not page.find("#frame")[0].is_displayed()
