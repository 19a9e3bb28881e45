"""What counts as an incident, judged on all that happened, and the actor that takes them in."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import ray
from gymnasium import spaces
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)

from rllib_tools import RecordIncidents
from rllib_tools.callbacks.incidents import condition
from rllib_tools.callbacks.incidents.store import IncidentStore
from rllib_tools.capture import bounded
from rllib_tools.runtime.lifecycle import Lifecycle
from tests.callbacks.test_record_incidents import assert_is_logged_crash, brittle, incidents
from tests.envs import BrittleWalk, Script, Team, Walk
from tests.helpers import by_agent, ppo


class Filmed(Script):
    """60 steps with a frame in each info, which is more than a sub-env holds. Step 3 has a flag."""

    def __init__(self, config=None):
        frame = np.zeros((400, 600, 3), np.uint8)
        infos = [
            {"frame": frame, "flag": int(t == 3), "t": t, "phase": "early" if t < 2 else "late"}
            for t in range(61)
        ]
        infos[2]["rare"] = 1
        super().__init__({"infos": infos})


def num_kept(build, when, config=None):
    config = config or ppo(Filmed)
    algorithm = build(config.callbacks(RecordIncidents.options(when=when, fields=["actions"])))
    counts = algorithm.train()["incidents"]
    assert counts["condition"] == counts["kept"]
    assert not counts["kept"] or incidents(algorithm)[0].kept_from > 3
    return counts["kept"]


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("info/flag > 0", True),
        ("max(info/flag) == 0", False),
        ("not info/rare", False),
        ('first(info/phase) == "early" and sum(info/t) == 1830 and mean(obs/0) == 30', True),
        ("info/t != obs/0", False),
    ],
)
def test_a_text_condition_sees_the_steps_that_were_dropped(build, when, holds):
    assert num_kept(build, when) == holds


def test_it_sees_those_of_several_agents(build, monkeypatch):
    monkeypatch.setattr(bounded, "MAX_BYTES", 20_000)
    monkeypatch.setattr(bounded, "_BLOCK_BYTES", 5000)
    when = "last(info/1/cost) == 12 and sum(info/wind) == 1830"  # agent 1 leaves after step 2
    assert num_kept(build, when, by_agent(ppo(Team, lengths=[60]))) == 1


@pytest.mark.parametrize(
    ("module", "limit", "when"),
    [
        (condition, "MAX_EARLY_BYTES", "max(info/flag) == 0"),
        (bounded, "MAX_PACKED_BYTES", "sum(reward/step) < 60"),
    ],
)
def test_what_cannot_be_judged_is_said_and_not_kept(build, monkeypatch, said, module, limit, when):
    monkeypatch.setattr(module, limit, 10)
    assert num_kept(build, when) == 0
    assert len(said("cannot be judged")) == 1


def test_a_function_is_told_that_it_misses_steps(build, said):
    assert num_kept(build, lambda episode: episode.infos[3] is None) == 1
    assert len(said("gets None")) == 1


class Lidar(Walk):
    """Both its numbers are infinite at the steps in `at`, from its `since`th episode on."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    num_episodes = 0

    def _look(self, action):
        observation, info = super()._look(action)
        self.num_episodes += self.t == 0
        if self.t in self.config["at"] and self.num_episodes >= self.config.get("since", 1):
            observation[:] = np.inf
        return observation, info


class Clipped(SingleAgentObservationPreprocessor):
    def preprocess(self, observation, episode):
        return np.clip(observation, -5, 5)


def lidar(**settings):
    config = ppo(Lidar, lengths=[6], **settings).environment(disable_env_checking=True)
    return config.callbacks(RecordIncidents)


@pytest.mark.parametrize(("at", "since", "step"), [([2], 4, 2), (range(9), 1, 0)])
def test_an_infinite_observation_that_the_policy_crashes_on_is_kept(build, cli, at, since, step):
    algorithm = build(lidar(at=at, since=since))
    with pytest.raises(RuntimeError, match="nan"):
        algorithm.train()

    (episode,) = incidents(algorithm)
    assert np.isinf(episode.observations).all(axis=1).tolist() == [False] * step + [True]
    (row,) = cli("ls", algorithm.logdir, "--incidents", "--json").data
    assert row["what"] == f"the observation holds infinity at step {step}"


@pytest.mark.parametrize(("at", "at_first"), [(range(9), 0), ([2, 4], 3)])
def test_an_env_that_gives_them_all_the_time_has_no_more_incidents(build, said, at, at_first):
    config = lidar(at=at).env_runners(env_to_module_connector=lambda *_, **__: Clipped())
    algorithm = build(config)
    assert [algorithm.train()["incidents"]["non_finite"] for _ in range(2)] == [at_first, 0]
    assert len(said("usual for this env")) == 1


class Quitting(Walk):
    def advance(self, action):
        if self.t == 3:
            self.config["quit"]()
        return super().advance(action)


def quitting(quit):
    config = ppo(Quitting, quit=quit, lengths=[6]).environment(disable_env_checking=True)
    return config.callbacks(RecordIncidents)


def test_an_env_that_exits_is_kept(build):
    algorithm = build(quitting(lambda: sys.exit("no licence")))
    with pytest.raises(SystemExit, match="no licence"):
        algorithm.train()
    (episode,) = incidents(algorithm)
    error = episode.error
    assert (episode.length, error["type"], error["message"]) == (2, "SystemExit", "no licence")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_comes_during_a_step_is_not_the_envs_fault(build, number):
    algorithm = build(quitting(lambda: signal.raise_signal(number)))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # Ray handles SIGTERM
    try:
        with pytest.raises((KeyboardInterrupt, SystemExit)):
            algorithm.train()
    finally:
        signal.signal(signal.SIGINT, before)
    assert not Path(algorithm.logdir, "incidents").exists()


class FailsWhenTold(BrittleWalk):
    """Waits at each reset for a file, which says whether the episode is to crash."""

    def begin(self):
        order = Path(self.config["log"], "order")
        while self.worker and not order.exists():
            time.sleep(0.02)
        crashes = self.worker and order.read_text() == "crash"
        if crashes:
            order.unlink()
        self.config["share"] = float(crashes)
        return super().begin()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["its process is killed", "ray.kill"])
def test_the_actor_comes_back_within_the_iteration(build, log, said, how):
    def order(text):
        (log.folder / "draft").write_text(text)
        (log.folder / "draft").rename(log.folder / "order")

    def crash_and_wait_for_file(count):
        order("crash")
        deadline = time.monotonic() + 50
        while len(list(folder.glob("iter*"))) < count and time.monotonic() < deadline:
            time.sleep(0.05)
        return len(list(folder.glob("iter*")))

    algorithm = build(brittle(log, env=FailsWhenTold, runners=1, options={"limit": 9}))
    folder = Path(algorithm.logdir, "incidents")
    inbox = Lifecycle.of(algorithm).run.find(IncidentStore)._inbox
    results = []
    training = threading.Thread(target=lambda: results.append(algorithm.train()))
    training.start()
    written = [crash_and_wait_for_file(1)]
    for count in (2, 3):
        if how == "ray.kill":
            ray.kill(inbox._actor)
        else:
            pid = ray.get(inbox._actor.__ray_call__.remote(lambda _: os.getpid()))
            os.kill(pid, signal.SIGKILL)
        written.append(crash_and_wait_for_file(count))
    order("go on")
    training.join()

    assert written == [1, 2, 3]
    assert results[0]["incidents"]["exception"] == len(log.episodes("bad")) == 3
    for episode in incidents(algorithm):
        assert_is_logged_crash(episode, log.episodes("bad"))
    assert len(said("was started again")) == 1
