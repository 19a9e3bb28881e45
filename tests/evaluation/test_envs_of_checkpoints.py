"""Which env a checkpoint is played on, with which config, and what is said under the table."""

import json
import logging
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ray import tune

from rllib_tools import SaveBestCheckpoint, episodes_frame, evaluate_checkpoint, read_episodes
from rllib_tools.compat.private import registered_env
from rllib_tools.support import env_config
from tests.envs import Faulty, Script, Walk
from tests.helpers import assert_all_recorded, evaluated, ppo


def paying(reward):
    return lambda config: Script({"infos": [{}] * 4, "rewards": [reward] * 3})


@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_two_checkpoints_that_share_an_envs_name_each_play_their_own(saved, cli, runners):
    for name, reward in (("A", 1), ("B", 100)):
        tune.register_env("my_env", paying(reward))
        saved(evaluated(ppo("my_env")), name)
    tune.register_env("my_env", paying(-7))
    cli("evaluate", "A", "B", "-n", 2, "-o", "scores", "--runners", runners)
    episodes = list(read_episodes("scores"))
    assert {(e.label, e.episode_return) for e in episodes} == {("A", 3), ("B", 300)}
    assert {episode.env_id for episode in episodes} == {"my_env"}
    assert registered_env("my_env")({}).config["rewards"] == [-7] * 3
    assert evaluate_checkpoint("A", 1, env="my_env").episode_return_mean == -21

    evaluate_checkpoint("A", 1, env=f"{__name__}:without_config")
    assert registered_env(f"{__name__}:without_config") is None


def without_config():
    return paying(2)({})


class OnePerProcess(gym.Env):
    """A simulator whose state is global, so that two instances disturb each other."""

    observation_space = gym.spaces.Box(0, 100, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)
    clock = num_open = most_open = 0

    def __init__(self):
        OnePerProcess.num_open += 1
        OnePerProcess.most_open = max(self.most_open, self.num_open)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        OnePerProcess.clock = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        OnePerProcess.clock += 1
        return np.zeros(1, np.float32), -1.0, self.clock >= 30, False, {}

    def close(self):
        OnePerProcess.num_open -= 1


def test_no_more_envs_run_at_once_than_in_training(saved, cli, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Simulator-v0", OnePerProcess)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    checkpoint = saved(ppo(spec.id))
    OnePerProcess.num_open = OnePerProcess.most_open = 0
    assert evaluate_checkpoint(checkpoint, 20).episode_return_mean == -30
    assert (OnePerProcess.most_open, OnePerProcess.num_open) == (1, 0)
    cli("evaluate", checkpoint, "-n", 20, "--envs", 4)
    assert OnePerProcess.most_open == 4
    with pytest.raises(ValueError, match="num_envs must be 1 or more"):
        evaluate_checkpoint(checkpoint, num_envs=0)


class Market(Script):
    """Its info is its config."""

    def __init__(self, config):
        super().__init__({"infos": [{"config": json.dumps(config)}] * 2})


def test_values_for_the_envs_config_merge_and_reach_nested_keys(saved, cli):
    checkpoint = saved(ppo(Market, market={"price": 10, "volatility": 0.5}, gain=[0, 0]))
    folders = iter("abcdefg")

    def configs(*options):
        cli("evaluate", checkpoint, "-n", 1, "-o", folder := next(folders), *options)
        return {e.label: json.loads(e.infos[0]["config"]) for e in read_episodes(folder)}

    (given,) = configs("--env-config", '{"market": {"volatility": 2}}').values()
    assert given == {"market": {"price": 10, "volatility": 2}, "gain": [0, 0]}
    (given,) = configs("--env-config", '{"market": {"__replace__": true, "tax": 1}}').values()
    assert given == {"market": {"tax": 1}, "gain": [0, 0]}
    varied = configs("--vary", "market/volatility=1,2", "--env-config", '{"market": {"price": 3}}')
    assert {label: config["market"] for label, config in varied.items()} == {
        "market/volatility=1": {"price": 3, "volatility": 1},
        "market/volatility=2": {"price": 3, "volatility": 2},
    }
    assert configs("--vary", "gain=[1,2]")["gain=[1,2]"]["gain"] == [1, 2]
    varied = configs("--vary", 'gain=[1, 2],[[3],4],"a,b",{"x":1,"y":2}')
    expected = [[1, 2], [[3], 4], "a,b", {"x": 1, "y": 2}]
    assert sorted(str(each["gain"]) for each in varied.values()) == sorted(map(str, expected))
    stored = {episode.label: episode.varied for episode in read_episodes("e")}
    assert stored == {label: {"gain": each["gain"]} for label, each in varied.items()}
    assert "as JSON" in cli("evaluate", checkpoint, "--vary", "gain=[1,2", status=2).err
    assert "gain is a list" in cli("evaluate", checkpoint, "--vary", "gain/0=1", status=2).err


def test_the_episodes_of_evaluate_replay_on_the_checkpoints_env(saved, cli):
    checkpoint = saved(ppo(Market, market={"price": 10, "token": "hunter2"}))
    no_infos = ["--fields", "actions", "--fields", "rewards"]
    cli("evaluate", checkpoint, "-n", 1, "-o", "shared", *no_infos)
    assert not any(b"hunter2" in path.read_bytes() for path in Path("shared").rglob("*.*"))

    cli("evaluate", checkpoint, "-n", 1, "-o", "varied", "--vary", "market/price=1,[2, 3]")
    assert "--trust" in cli("replay", "varied", status=2).err
    assert "2 of 2 episodes confirmed" in cli("replay", "varied", "--trust").out

    given = ["--env-config", '{"market": {"price": 4}}']
    cli("evaluate", checkpoint, "-n", 1, "-o", "given", *given, "--env", f"{__name__}:market")
    cli("replay", "given", "--trust", status=1)
    assert "1 of 1 episodes confirmed" in cli("replay", "given", "--trust", *given).out


def market(config):
    return Market({**config, "by": "factory"})


def test_replay_takes_the_given_config_alone_only_if_it_says_so(saved, cli):
    saved(evaluated(ppo(Market, price=10), episodes=1))
    replay = ["replay", saved.algorithm.logdir, "--trust", "--skip-infos", "--env-config"]
    cli(*replay, '{"only": 1, "__replace__": true}', "--env", f"{__name__}:picky")
    assert "Cannot build" in cli(*replay, '{"only": 1}', "--env", f"{__name__}:picky", status=2).err


def picky(config):
    assert list(config) == ["only"]
    return Market(config)


class Popping(Script):
    def __init__(self, config):
        super().__init__({"infos": [{}] * 2, "rewards": [config["physics"].pop("wind", 0)]})


def test_each_env_gets_a_config_of_its_own(saved, cli):
    checkpoint = saved(ppo(Popping, physics={}))
    windy = {"env_config": {"physics": {"wind": 7}}}
    results = [
        evaluate_checkpoint(checkpoint, 4, **windy, fresh_envs=True, num_envs=n) for n in (1, 4)
    ]
    assert [result.episode_return_mean for result in results] == [7, 7]
    assert len({Path(result.path).parent for result in results}) == 2


def test_a_flag_is_never_given_as_text(saved, cli):
    checkpoint = saved(ppo(Market, ice=True))
    cli("evaluate", checkpoint, "-n", 1, "--vary", "ice=FALSE", "-o", "flags")
    assert json.loads(next(read_episodes("flags")).infos[0]["config"]) == {"ice": False}
    assert "would count as true" in cli("evaluate", checkpoint, "--vary", "ice=off", status=2).err


def test_a_key_that_is_a_number_or_has_a_slash_is_the_configs_own():
    base = {"weights": {0: 1, 1: 2}, "a/b": 3, "a": {"b": 4}}
    assert env_config.merged(base, {"weights": {"1": 5}})["weights"] == {0: 1, 1: 5}
    assert env_config.with_value(base, "weights/0", 6)["weights"] == {0: 6, 1: 2}
    assert env_config.with_value(base, "a/b", 7) == {**base, "a/b": 7}
    assert env_config.merged(base, {"a": {}}) == {**base, "a": {}}
    assert base == {"weights": {0: 1, 1: 2}, "a/b": 3, "a": {"b": 4}}


class Corridor(gym.Env):
    """Its cells look alike, and the middle one swaps left and right. Only sampling gets through."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config=None):
        self.cost = (config or {}).get("cost", 1.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.t = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.t += 1
        self.cell = max(0, self.cell + (1 if bool(action) != (self.cell == 1) else -1))
        return np.ones(1, np.float32), -self.cost, self.cell == 3, self.t == 100, {}


def test_the_table_says_how_it_was_played_and_what_training_had(saved, cli, said):
    checkpoint = saved(ppo(Corridor, batch=600, cost=1.0))
    trained = saved.result["env_runners"]["episode_return_mean"]
    assert -20 < trained < -8

    greedy = cli("evaluate", checkpoint, "-n", 5).out
    assert "Actions were greedy." in greedy
    assert f"Training's return was {trained:.4g} at this checkpoint, far above" in greedy
    assert "Try --explore." in greedy
    sampling = cli("evaluate", checkpoint, "-n", 30, "--explore", "--vary", "cost=9,1.0").out
    assert "Actions were sampled." in sampling
    assert f"cost=1.0: Training's return was {trained:.4g} at this checkpoint.\n" in sampling
    dearer = cli("evaluate", checkpoint, "-n", 30, "--explore", "--env-config", '{"cost": 9}').out
    assert "had another cost. See --env-config." in dearer
    assert "Try --explore" not in dearer

    result = evaluate_checkpoint(checkpoint, 5)
    assert (result.episode_return_mean, result.training_return) == (-100, pytest.approx(trained))
    assert len(said("Try --explore.")) == 1


def test_the_table_shows_success_and_any_metric(saved, cli, log):
    checkpoint = saved(ppo(log=log))
    log.take()
    out = cli("evaluate", checkpoint, "-n", 10, "--cost", "max(info/x)", "-o", "scores").out
    logged = log.take()
    header, row = (line.split() for line in out.splitlines()[:2])
    assert {"success", "max(info/x)"} <= set(header)
    assert f"{np.mean([e.infos[-1]['is_success'] for e in logged]):.0%}" in row
    assert f"{np.mean([e.length for e in logged]):g}" in row
    assert "--cost 'max(info/x)'" in out
    error = cli("evaluate", checkpoint, "-n", 1, "--metric", "max(info/y)", "-o", "kept", status=2)
    assert "rllib-tools ls kept" in error.err
    cli("ls", "kept")


def test_it_says_why_best_json_has_another_score(saved, cli):
    config = evaluated(ppo(Corridor).callbacks(SaveBestCheckpoint), overrides={"explore": True})
    saved(config)
    best = Path(saved.algorithm.logdir, "best")
    value = json.loads((best / "best.json").read_text())["value"]
    assert value > -50
    out = cli("evaluate", best, "-n", 5).out
    assert (
        f"best.json has {value:.4g}, from the run's own evaluation. Actions were sampled in that "
        "evaluation, and are greedy here. Try --explore."
    ) in out


class Sluggish(Walk):
    """Its episode takes longer than a second, and one of its steps may too."""

    def advance(self, action):
        if self.diary.seed in self.config.get("slow_seeds", ()):
            time.sleep(self.config["pauses"][self.t - 1])
        return super().advance(action)


def test_a_local_env_that_hangs_is_reported_with_its_seed(saved, said):
    checkpoint = saved(ppo(Sluggish, lengths=[2]).evaluation(evaluation_sample_timeout_s=0.2))
    slow = {"slow_seeds": [1_000_001], "pauses": [0, 1.5]}
    assert evaluate_checkpoint(checkpoint, 3, env_config=slow).num_missing == 0
    assert said("may hang. Waiting for seed 1000001.")


@pytest.mark.slow
def test_a_runner_that_hangs_is_tried_again_and_a_slow_one_is_not(saved, log, caplog):
    config = ppo(Faulty, log).evaluation(evaluation_sample_timeout_s=2)
    # On a busy machine, a runner may take longer to come back than the usual 30 seconds.
    checkpoint = saved(config.fault_tolerance(env_runner_health_probe_timeout_s=120))
    log.take()
    fault = {"bad_seed": 1_000_001, "how": "hang", "times": 1, "mode": "eval"}
    result = evaluate_checkpoint(checkpoint, 3, env_config=fault, num_env_runners=1)
    assert (result.num_missing, len(episodes_frame(result.path))) == (0, 3)
    assert (log.folder / "faults").read_text() == "xx"
    # Seed 0 is played to see whether the env reads the new keys.
    logged = {e.seed: e for e in log.take() if e.seed}
    assert_all_recorded(list(read_episodes(result.path)), logged.values())

    caplog.clear()
    slow = {"slow_seeds": [1_000_000], "pauses": [0.5] * 10, "lengths": [10], "mode": "eval"}
    result = evaluate_checkpoint(checkpoint, 1, env=Sluggish, env_config=slow, num_env_runners=1)
    assert result.num_missing == 0
    assert not [r for r in caplog.records if r.levelno > logging.INFO and "runner" in r.message]
