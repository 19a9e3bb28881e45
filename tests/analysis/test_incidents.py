"""Reading, replaying and debugging incidents."""

import re
import shlex
import shutil
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from ray import tune
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)
from ray.rllib.env.multi_agent_env import make_multi_agent

from rllib_tools import EpisodeFileError, RecordIncidents, read_episodes, steps_frame
from rllib_tools.capture import bounded
from rllib_tools.episodes.recording import EVERYTHING, StepResult
from tests.envs import BrittleTeam, BrittleWalk, Walk
from tests.episodes.samples import line, sample
from tests.helpers import ROOT, assert_same, by_agent, curves, ppo, python


def crashed(build, config):
    algorithm = build(RecordIncidents.attach(config.environment(disable_env_checking=True)))
    with pytest.raises(RuntimeError):
        while True:
            algorithm.train()
    return algorithm.logdir


@pytest.mark.sample
@pytest.mark.parametrize("env", [BrittleWalk, BrittleTeam])
def test_a_long_episode_keeps_its_actions_and_its_last_steps(build, log, cli, monkeypatch, env):
    monkeypatch.setattr(bounded, "MAX_BYTES", 30_000)
    monkeypatch.setattr(bounded, "_BLOCK_BYTES", 5000)
    config = ppo(env, log, how="raise", share=1, at=150, lengths=[200])
    run = crashed(build, by_agent(config) if env is BrittleTeam else config)

    (episode,), (logged,) = read_episodes(run, incidents=True), log.episodes("bad")
    first = episode.kept_from
    assert 100 < first < 149
    assert episode.observations[:first] == episode.infos[:first] == [None] * first
    assert_same(episode.observations[first:], logged.observations[first:])
    assert_same(episode.infos[first:], logged.infos[first:], bits=False)
    assert_same([*episode.actions, episode.error["action"]], logged.actions)
    assert_same(episode.rewards, logged.rewards)
    name = "info/x" if env is BrittleWalk else "info/__common__/wind"
    assert steps_frame(run, incidents=True)[name].dropna().to_dict() == {
        t: t for t in range(first, 150)
    }
    assert f"start at step {first}" in cli("show", run, "--incidents").out
    assert (
        "confirmed: the env raised at step 150" in cli("replay", run, "--incidents", "--trust").out
    )
    cli("trace", run, "--incidents")
    (trace,) = Path(run, "traces/incidents").iterdir()
    assert curves(trace)[f"trace_{name}"] == [(t, t) for t in range(first, 150)]
    cli("export", run, "--incidents", "--to", "parquet")
    assert pd.read_parquet("steps.parquet")[name].count() == 150 - first
    assert (
        "too long" in cli("export", run, "--incidents", "--to", "rllib", "--agent", 0, status=2).err
    )


@pytest.mark.parametrize(("shape", "steps"), [((210, 160, 3), 2000), ((4,), 120_000)])
def test_a_sub_env_holds_about_32_mb(shape, steps):
    observation = np.zeros(shape, np.uint8)
    tracemalloc.start()
    recording = bounded.BoundedRecording(EVERYTHING, None, observation, {}, capped=True)
    for t in range(steps):
        recording.act(t)
        recording.add(StepResult(observation, 0.5 * t, False, False, {"t": t}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert 20e6 < peak < 36e6
    episode = recording.finish()
    assert episode.actions.tolist() == list(range(steps))
    assert episode.infos[episode.kept_from] == {"t": episode.kept_from - 1}


def test_an_episode_whose_actions_alone_are_too_many_says_so(build, cli, monkeypatch):
    monkeypatch.setattr(bounded, "MAX_BYTES", 20_000)
    monkeypatch.setattr(bounded, "MAX_PACKED_BYTES", 1000)
    monkeypatch.setattr(bounded, "_BLOCK_BYTES", 5000)
    run = crashed(build, ppo(BrittleWalk, how="raise", share=1, at=150, lengths=[200]))

    assert "first actions" in cli("replay", run, "--incidents", "--trust", status=2).err
    frame = steps_frame(run, incidents=True).dropna(subset="action/0")
    assert (frame["info/cost"] == 0.75 * frame["action/0"]).all() and len(frame) > 3
    assert "reward/cumulative" not in frame


class Ageing(Walk):
    total = 0

    def advance(self, action):
        self.total += 1
        assert self.total < 50
        return super().advance(action)


class Drifting(Ageing):
    def advance(self, action):
        observation, *rest = super().advance(action)
        return observation + self.total, *rest


class Unseeded(Ageing):
    def advance(self, action):
        observation, *rest = super().advance(action)
        return observation + np.float32(np.random.default_rng().random()), *rest


@pytest.mark.parametrize(
    ("env", "cause"), [(Ageing, "no exception"), (Drifting, "state"), (Unseeded, "randomness")]
)
def test_replay_says_why_a_crash_does_not_come_again(build, cli, env, cause):
    run = crashed(build, ppo(env, lengths=[9]))
    (row,) = cli("replay", run, "--incidents", "--trust", "--json", status=1).data
    assert row["cause"] == cause
    assert "fresh_envs" not in row["advice"]


def test_pdb_stops_inside_the_step_that_gave_a_nan(build, cli, monkeypatch):
    algorithm = build(ppo(BrittleWalk, how="observation").callbacks(RecordIncidents))
    with pytest.raises(RuntimeError, match="nan"):
        algorithm.train()
    commands = "p 'before', self.t, self.is_bad\nq\n"
    done = python(
        "-m",
        "rllib_tools",
        "replay",
        algorithm.logdir,
        "--incidents",
        "--trust",
        "--pdb",
        input=commands,
    )
    assert "('before', 2, True)" in done.stdout


class Blind(SingleAgentObservationPreprocessor):
    def recompute_output_observation_space(self, input_observation_space, input_action_space):
        return Walk.observation_space

    def preprocess(self, observation, episode):
        return np.zeros(2, np.float32)


def short(name):
    def make(config):
        if name.startswith("ALE"):
            import ale_py

            ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        return gym.make(name, max_episode_steps=60, **config)

    tune.register_env("short", make)
    return "short"


@pytest.mark.parametrize(
    ("name", "needs", "mode"),
    [
        ("CartPole-v1", "gymnasium", "sync"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (
                ("Pendulum-v1", "gymnasium", "async"),
                ("Taxi-v3", "gymnasium", "sync"),
                ("LunarLander-v3", "Box2D", "sync"),
                ("Hopper-v5", "mujoco", "sync"),
                ("ALE/Breakout-v5", "ale_py", "sync"),
                ("ALE/Breakout-v5", "ale_py", "async"),
            )
        ),
    ],
)
def test_unseeded_episodes_of_real_envs_replay(build, cli, name, needs, mode):
    pytest.importorskip(needs)
    config = ppo(short(name), batch=240).callbacks(RecordIncidents.options(when=bool))
    config.env_runners(
        env_to_module_connector=lambda *_, **__: Blind(), gym_env_vectorize_mode=mode
    )
    algorithm = build(config)
    algorithm.train()

    rows = cli("replay", algorithm.logdir, "--incidents", "--trust", "--json").data
    assert [(row["seed"], row["confirmed"]) for row in rows] == [
        (0, True),
        (None, True),
        (None, True),
    ]


def pettingzoo(config):
    from mpe2 import simple_spread_v4
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

    return ParallelPettingZooEnv(simple_spread_v4.parallel_env(max_cycles=10))


@pytest.mark.parametrize("kind", ["make_multi_agent", pytest.param("mpe2", marks=pytest.mark.slow)])
def test_envs_within_an_env_replay(build, cli, kind):
    if kind == "mpe2":
        pytest.importorskip("mpe2")
    tune.register_env(kind, pettingzoo if kind == "mpe2" else make_multi_agent("CartPole-v1"))
    config = ppo(kind, batch=240, num_agents=2).multi_agent(
        policies={"rest"}, policy_mapping_fn=lambda *_, **__: "rest"
    )
    algorithm = build(config.callbacks(RecordIncidents.options(when=bool)))
    algorithm.train()

    rows = cli("replay", algorithm.logdir, "--incidents", "--trust", "--json").data
    assert [row["seed"] for row in rows] == [0, None, None]


@pytest.fixture
def mixed(tmp_path):
    """An evaluation, an incident, and a file of the user's own in a folder of that name."""
    for name, episode in {
        "episodes/iter_000001.jsonl": sample(count=1),
        "incidents/iter_000001_condition.jsonl": sample(
            1, evaluation_id=None, incident="condition", source="train"
        ),
        "mine/incidents/episodes.jsonl": sample(2, evaluation_id=None),
    }.items():
        (tmp_path / "run" / name).parent.mkdir(parents=True)
        (tmp_path / "run" / name).write_bytes(line(episode))
    return tmp_path / "run"


def test_readers_skip_incidents_unless_they_are_asked_for(mixed, cli):
    def indices(path, **options):
        return sorted(episode.index for episode in read_episodes(path, **options))

    file = mixed / "incidents/iter_000001_condition.jsonl"
    assert indices(mixed) == [0, 2]
    assert indices(mixed, incidents=True) == indices(file.parent) == indices(file) == [1]
    shutil.copy(file, mixed / "episodes/copied.jsonl")
    assert indices(mixed) == [0, 2]
    with pytest.raises(EpisodeFileError, match="holds no incidents"):
        indices(mixed / "mine", incidents=True)
    assert "not compared" in cli("compare", mixed, "--incidents", status=2).err


def test_a_name_that_is_not_found_says_whether_incidents_were_left_out(mixed, cli):
    where = "--where", "info/code == 3"
    assert "For those, add --incidents." in cli("ls", mixed, *where, status=2).err
    assert "add --incidents" not in cli("ls", mixed, "--incidents", *where, status=2).err
    assert "add --incidents" not in cli("ls", mixed / "mine", *where, status=2).err


def test_a_run_with_only_incidents_says_how_to_see_them(mixed, cli):
    shutil.rmtree(mixed / "episodes")
    shutil.rmtree(mixed / "mine")
    assert "Add --incidents" in cli("show", mixed, status=2).err
    assert cli("ls", mixed, "--json").data == []


@pytest.mark.long
def test_the_docs_go_from_the_dead_run_to_the_faulty_line(tmp_path):
    page = (ROOT / "docs/guides/incidents.md").read_text()
    train, show, debug = re.findall(r"^rllib-tools (.*rare_crash.*)$", page, re.MULTILINE)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")

    def run(command, **options):
        return python("-m", "rllib_tools", *shlex.split(command), cwd=tmp_path, **options)

    died = run(train, check=False)
    assert died.returncode == 1
    assert debug in died.stdout
    assert "IndexError: list index out of range" in run(show).stdout
    session = run(debug, input="p int(self.temperature), len(EFFICIENCY)\nq\n").stdout
    assert "-> self.speed *= EFFICIENCY[int(self.temperature)]" in session
    assert "(Pdb) (45, 45)" in session
