"""One episode on the page, against the text of its file and the pixels that are drawn."""

import json
import math

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from tests.episodes.samples import sample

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

    page = either(path).resize(1500, 2000)
    for step in (0, 1, 99, 100, 101, 102, 103, 104, 999, 1000, 3332, 3333, 3334, 4000, LENGTH):
        expected = {
            "info/rare": ABSENT,
            **{f"info/{key}": written(value) for key, value in record["infos"][step].items()},
            "obs/0": written(record["observations"][step][0]),
            "action/0": record["actions"][step - 1] if step else ABSENT,
            "reward/step": written(record["rewards"][step - 1]) if step else ABSENT,
        }
        shown = page.go(episode="e-a-1-0", step=step, exact=1).readouts()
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
    page = either(save(awkward())).enter("#keys", "info/nanos")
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


def test_episodes_on_top_keep_their_colours(either, experiment):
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
    page.click("#legend .link")
    assert page.readouts() == {"reward/step": ["14", "8", "1"]}
    assert colours() == [before[0], *before[2:]]
    assert page.texts("#axis span") == ["1", "2", "3"]


def counting(index, length, count=1):
    infos = [{"t": t} for t in range(length + 1)]
    steps = {"observations": None, "actions": None, "rewards": [1.0] * length, "infos": infos}
    return sample(index, count=count, **steps)


def test_what_belongs_to_one_episode_is_dropped_or_clamped_for_another(either, save):
    path = save(*(counting(index, length, 3) for index, length in enumerate((200, 55, 200))))
    view = {"zoom": (103, 127), "step": 115}
    page = either(path).go(episode="e-a-1-0", over="e-a-1-2", **view)
    assert page.readouts()["info/t"] == ["115", "115"]
    assert page.click("[data-id='open e-a-1-1']").readouts()["info/t"] == ["0"]
    whole = page.pixels(".series canvas")
    assert (whole[..., 3] > 100).any(axis=0).mean() > 0.9
    assert page.go(episode="e-a-1-1", **view).readouts()["info/t"] == ["55"]
    assert (page.pixels(".series canvas") == whole).all()


def test_typing_counts_once_and_a_double_click_leaves_the_pin(opener, save):
    page = opener("view", save(counting(0, 4000))).go(episode="e-a-1-0", zoom=(0, 100))
    before = page.requests("episode")
    page.press("#keys", "info/t", Keys.ENTER)
    assert page.requests("episode") == before + 1
    assert page.enter("#step", 1777).readouts() == {"info/t": ["1777"]}
    page.until(lambda: "zoom=1727&zoom=1827" in page.browser.current_url)
    ActionChains(page.browser).double_click(page.find("#stack")[0]).perform()
    assert page.rest().readouts() == {"info/t": ["1777"]}
    assert "3000" in page.texts("#axis span")


def test_the_arrow_keys_work_after_play(opener, save):
    page = opener("report", save(counting(0, 4000))).click("#play").type(" ")
    (paused,) = page.readouts()["info/t"]
    assert page.type(Keys.RIGHT).readouts()["info/t"] == [str(int(paused) + 1)]
    assert page.text("#play") == "Play"


def test_what_was_not_recorded_is_not_called_the_same(either, save):
    def only_infos(index, total):
        steps = {"observations": None, "actions": None, "rewards": None, "infos": [{"x": 1}] * 4}
        return sample(index, count=2, episode_return=total, length=3, **steps)

    page = either(save(only_infos(0, -100.0), only_infos(1, -22.0)))
    said = page.go(episode="e-a-1-0", over="e-a-1-1").texts("#legend li")[1]
    assert "the same throughout" not in said
    assert "observations, actions, rewards could not be compared" in said


def test_each_agent_ends_at_its_own_step(either, save):
    ends = {f"agent{n}": n + 1 for n in range(20)}
    agents = {
        name: {"module": "m", "return": float(end), "ending": "terminated", "ended_at": end}
        for name, end in ends.items()
    }
    rewards = [{name: 1.0 for name, end in ends.items() if t <= end} for t in range(1, 21)]
    steps = {"observations": None, "actions": None, "infos": None, "rewards": rewards}
    page = either(save(sample(count=1, agents=agents, **steps)))
    assert set(page.texts("#legend .hint")) == {
        f"{name}: return {end}, terminated at step {end}" for name, end in ends.items()
    }


def test_text_stays_text(either, save):
    nasty = "</script><img src=x onerror=document.title='run'><i>$data</i>&amp;"
    page = either(
        save(sample(count=1, trial=nasty, infos=[{"<i>key": nasty, "a\n`": 1, "b\t[": 1}] * 4))
    )
    assert page.readouts()["info/<i>key"] == page.table("#rows")["trial"] == [nasty]
    assert page.table("#trials")["trial"] == [nasty]
    assert page.text("#title").startswith(nasty)
    assert (len(page.find("img")), page.find("i")) == (1, [])
