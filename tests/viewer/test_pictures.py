"""The picture at the cursor, against the arrays that were recorded and the env's own frames."""

import json
import sys
import threading

import gymnasium
import numpy as np
import pytest
from selenium.webdriver import Keys

from tests.episodes.samples import sample
from tests.viewer.browser import Page

FRAMES = np.random.default_rng(0).integers(256, size=(11, 24, 20, 3), dtype=np.uint8)


class Screen(gymnasium.Env):
    """It shows `FRAMES` in turn. Its seed says what it does wrong."""

    RENDERS_FLOATS, EXITS, HANGS = 1, 2, 3

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"
    observation_space = gymnasium.spaces.Box(0, 99, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, config=None):
        self.log = (config or {}).get("log")

    def reset(self, *, seed=None, options=None):
        with open(self.log, "a") as file:
            print(seed, file=file)
        if seed == self.HANGS:
            threading.Event().wait()
        if seed == self.EXITS:
            sys.exit(3)
        self.t, self.has_floats = 0, seed == self.RENDERS_FLOATS
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), 1.0, self.t == 3, False, {}

    def render(self):
        return FRAMES[self.t] / 255 if self.has_floats else FRAMES[self.t]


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


def test_the_picture_can_be_made_large(opener, save):
    page = opener("report", save(sample(count=1, observations=FRAMES[:4]))).resize(1280, 800)
    small = page.find("#frame")[0].size["width"]
    assert page.click("#large").find("#frame")[0].size["width"] > 3 * small
    assert page.type(Keys.ESCAPE).find("#frame")[0].size["width"] == small


def test_each_layout_of_images_is_shown_right_and_says_how(opener, save):
    grey, opaque = FRAMES[..., :1], np.full((11, 24, 20, 1), 255, np.uint8)
    steps = [
        {
            "colour_stack": FRAMES[t : t + 4],
            "grey_stack": grey[t : t + 4],
            "rgba": np.concatenate([FRAMES[t], opaque[t]], axis=-1),
            "eight": np.concatenate(grey[t : t + 8], axis=-1),
            "eight_first": grey[t : t + 8, ..., 0],
            "codes": FRAMES[t] % 11,
        }
        for t in range(4)
    ]
    page = opener("view", save(sample(count=1, observations=steps)))
    for name, expected, how in (
        ("colour_stack", FRAMES[5], "the last of 4 stacked frames"),
        ("grey_stack", grey[5], "the last of 4 stacked frames"),
        ("rgba", FRAMES[2], "read as RGBA"),
        ("eight", grey[9], "the last of 8 stacked frames"),
        ("eight_first", grey[9], "the last of 8 stacked frames"),
    ):
        page.go(episode="e-a-1-0", step=2, picture=f"obs/{name}")
        assert how in page.text("#caption")
        assert (page.pixels("#frame")[..., :3] == expected).all()
    page.choose("#picture-name", "obs/codes")
    assert "3 channels side by side, from black at 0 to white at 10" in page.text("#caption")
    assert np.abs(page.pixels("#frame")[:, :20, 0] - FRAMES[2, ..., 0] % 11 * 25.5).max() <= 0.5


def replayed(page):
    return page.until(lambda: page.text("#caption")[:4] == "Step" or page.text("#picture .status"))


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
    assert (replayed(page).pixels("#frame")[..., :3] == frames[5]).all()
    assert (frames[5] != frames[4]).any()
    for index, reason in ((1, "differs at step 0"), (2, "may not make us import anything")):
        page.click(f"[data-id='open e-a-1-{index}']")
        assert reason in replayed(page).text("#picture .status")
        assert not page.find("#frame")[0].is_displayed()


@pytest.mark.long
def test_a_replay_that_hangs_or_exits_blocks_nothing_else(opener, save, tmp_path):
    steps = {"observations": np.float32([[0], [1], [2], [3]]), "rewards": [1.0] * 3, "infos": None}
    path = save(*(sample(seed, seed=seed, count=4, **steps) for seed in range(4)))
    log = tmp_path / "resets"
    env = "--env", f"{__name__}:Screen", "--env-config", json.dumps({"log": str(log)})
    page = opener("view", path, *env).go(episode=f"e-a-1-{Screen.HANGS}", picture="replay")
    page.until(log.exists)
    assert page.press("#stack", Keys.END).readouts()["obs/0"] == ["3"]

    first = page.browser.current_window_handle
    page.browser.switch_to.new_window("tab")
    other = Page(page.browser, page.address).go(episode="e-a-1-0", picture="replay", step=1)
    assert (replayed(other).pixels("#frame")[..., :3] == FRAMES[1]).all()
    replayed(other.click(f"[data-id='open e-a-1-{Screen.EXITS}']"))
    assert "SystemExit" in other.text("#picture .status")
    replayed(other.click(f"[data-id='open e-a-1-{Screen.RENDERS_FLOATS}']"))
    assert (other.pixels("#frame")[..., :3] == FRAMES[0]).all()
    num_resets = len(log.read_text().split())
    for step in range(4):
        replayed(other.go(episode="e-a-1-0", picture="replay", step=step))
        assert (other.pixels("#frame")[..., :3] == FRAMES[step]).all()
    assert len(log.read_text().split()) == num_resets
    page.browser.close()

    page.browser.switch_to.window(first)
    assert page.text("#caption").startswith("Replaying")
    assert not page.click("[data-id='stop']").find("#picture")[0].is_displayed()
    assert page.text("#connection") == ""
