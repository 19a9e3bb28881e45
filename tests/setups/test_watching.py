"""`watch` leaves training as it is, whatever the env, and evaluates within its budget."""

import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_tools import RecordEvaluation, episodes_frame, read_episodes, watch
from tests.envs import Endless, Script, Team, Walk
from tests.helpers import assert_same, by_agent, ppo, traces

SIMULATOR = {}


class OneState(Walk):
    """Drives a simulator whose clock all instances of a process share."""

    def begin(self):
        SIMULATOR["t"] = 0
        return super().begin()

    def advance(self, action):
        SIMULATOR["t"] += 1
        observation, reward, *_ = super().advance(action)
        return observation, reward, SIMULATOR["t"] >= 7, False, {}


class OneInstance(Walk):
    """Holds a licence for its process, or with `for_machine` for all processes."""

    def __init__(self, config):
        super().__init__(config)
        holder = "machine" if config.get("for_machine") else str(os.getpid())
        self.licence = Path(config["log"], f"{holder}.licence")
        if self.licence.exists():
            raise RuntimeError("the licence is in use")
        self.licence.touch()

    def close(self):
        self.licence.unlink(missing_ok=True)


class ByIndex(Walk):
    """Keeps its state in a file that it names by its index, and pays nothing once that is lost."""

    def begin(self):
        self.file = Path(self.config["log"], f"scratch_{self.worker}")
        self.file.write_text(self.name)
        return super().begin()

    def advance(self, action):
        observation, reward, *rest = super().advance(action)
        return observation, reward * (self.file.read_text() == self.name), *rest


def cartpole():
    return ppo("CartPole-v1", batch=120)


def evaluated_at(folder):
    return episodes_frame(folder)["iteration"].unique().tolist()


def train(config, iterations):
    """Returns the learner's weights after that many iterations."""
    algorithm = config.build_algo()
    for _ in range(iterations):
        algorithm.train()
    weights = algorithm.learner_group.get_weights()
    algorithm.stop()
    return weights


@pytest.mark.usefixtures("ray_instance")
@pytest.mark.parametrize(
    "config",
    [
        pytest.param(lambda log: ppo(OneState, log), id="one state", marks=pytest.mark.sample),
        pytest.param(lambda log: ppo(OneInstance, log), id="one instance"),
        pytest.param(lambda log: cartpole(), id="Gymnasium's own"),
        pytest.param(lambda log: by_agent(ppo(Team, log)), id="a team", marks=pytest.mark.slow),
        pytest.param(lambda log: ppo(ByIndex, log, runners=1), id="remote", marks=pytest.mark.slow),
    ],
)
def test_training_takes_the_same_steps_to_the_same_weights(config, log, tmp_path):
    def steps(episodes):
        return [(episode.length, episode.actions, episode.rewards) for episode in episodes]

    expected, alone = train(config(log), 6), log.take()
    watched = watch(config(log).evaluation(evaluation_config=None), tmp_path / "run")
    if "log" in watched.env_config:
        watched.evaluation_config["env_config"] = {"mode": "eval"}
    assert_same(train(watched, 6), expected)
    assert steps(log.take("train")) == steps(alone)
    assert evaluated_at(tmp_path / "run") == [1, 6]


def test_a_simulator_that_runs_once_on_a_machine_is_not_evaluated(build, log, tmp_path, said):
    algorithm = build(watch(ppo(OneInstance, log, for_machine=True), tmp_path / "run"))
    results = [algorithm.train() for _ in range(2)]
    assert not any("evaluation" in result for result in results)
    (message,) = said("This run is not evaluated")
    assert "the licence is in use" in message
    assert "rllib-tools evaluate" in message
    assert traces(tmp_path / "run")


def test_an_env_that_never_ends_does_not_stall_the_run(build, tmp_path, said):
    algorithm = build(watch(ppo(Endless).evaluation(evaluation_duration=2), tmp_path))
    for _ in range(6):
        algorithm.train()
    episodes = list(read_episodes(tmp_path))
    assert [(e.iteration, e.length, e.ending) for e in episodes] == [(5, 1000, "cut")] * 2
    assert len(said("cut at step 1,000, since no episode of training has ended")) == 1
    assert not (tmp_path / "best/best.json").exists()


class Circling(Walk):
    """Its episodes end in training, and never in evaluation."""

    def advance(self, action):
        observation, reward, *flags, info = super().advance(action)
        return observation, reward, *(flags if self.diary.mode == "train" else [False] * 2), info


def test_an_episode_is_cut_at_ten_times_the_longest_of_training(build, tmp_path, said):
    config = ppo(Circling, batch=150, lengths=[120]).evaluation(
        evaluation_interval=1,
        evaluation_duration=1,
        evaluation_config={"env_config": {"mode": "eval"}},
    )
    build(watch(config, tmp_path)).train()
    assert [episode.length for episode in read_episodes(tmp_path)] == [1200]
    assert said("far past the longest episode of training")


def budgeted(folder):
    """An iteration has 60 steps and an evaluation 50, which takes 7 iterations to pay for."""
    function = RecordEvaluation(budget=0.12, policy_outputs=True)
    config = ppo(Script, infos=[{}] * 6).evaluation(custom_evaluation_function=function)
    return watch(config, folder)


@pytest.mark.slow
def test_evaluations_are_spaced_by_their_env_steps_also_after_a_restore(build, tmp_path):
    algorithm = build(budgeted(tmp_path / "run"))
    fresh = []
    for iteration in range(1, 17):
        if algorithm.train().get("evaluation") and iteration in evaluated_at(tmp_path / "run"):
            fresh.append(iteration)
        if iteration == 10:
            checkpoint = algorithm.save_to_path(tmp_path / "checkpoint")
    assert fresh == [1, 8, 15]
    algorithm.stop()  # it has trained too little since, for one more
    assert evaluated_at(tmp_path / "run") == fresh

    restored = build(budgeted(tmp_path / "restored"))
    restored.restore_from_path(checkpoint)
    for _ in range(7):
        restored.train()
    restored.stop()
    assert evaluated_at(tmp_path / "restored") == [15, 17]


def test_an_interval_of_the_users_is_kept(build, tmp_path):
    algorithm = build(watch(cartpole().evaluation(evaluation_interval=2), tmp_path))
    for _ in range(5):
        algorithm.train()
    algorithm.stop()
    assert evaluated_at(tmp_path) == [2, 4]


class Counting(RLlibCallback):
    def on_train_result(self, *, result, **kwargs):
        result["mine"] = result["training_iteration"]


def test_callbacks_that_are_set_afterwards_run_beside_ours(build, tmp_path):
    algorithm = build(watch(cartpole(), tmp_path / "run").callbacks(Counting))
    result = algorithm.train()
    assert (result["mine"], "episode_stats" in result["env_runners"]) == (1, True)
    assert traces(tmp_path / "run")
    best = json.loads((tmp_path / "run/best/best.json").read_text())
    assert best["value"] == episodes_frame(tmp_path / "run")["episode_return"].mean()
    loaded = Algorithm.from_checkpoint(best["path"])
    assert loaded.train()["mine"] == 2
    loaded.stop()


def test_a_best_goes_along_into_a_new_output_dir(build, tmp_path):
    def run(folder, reward):
        config = ppo(Script, infos=[{}] * 2, rewards=[reward]).evaluation(evaluation_interval=1)
        return build(watch(config, tmp_path / folder))

    first = run("first", 6.32)
    first.train()
    second = run("second", 2.92)
    second.restore_from_path(first.save_to_path(tmp_path / "checkpoint"))
    second.evaluation_config.env_config["rewards"] = [2.92]
    assert second.train()["evaluation"]["env_runners"]["episode_return_mean"] == pytest.approx(2.92)
    best = json.loads((tmp_path / "second/best/best.json").read_text())
    assert best["value"] == pytest.approx(6.32)
    assert (tmp_path / "second/best" / best["checkpoint"] / "algorithm_state.pkl").exists()


class Alive(gym.Wrapper):
    def __init__(self, config=None):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        info = {"reward/alive": 1.0, "speed (m/s)": 2.0, "../up": 3.0, "x" * 300: 4.0, "": 5.0}
        return *self.env.step(action)[:4], info


@pytest.mark.usefixtures("ray_instance")
@pytest.mark.slow
def test_rays_own_loggers_take_our_keys_under_tune(tmp_path):
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    run_config = tune.RunConfig(
        storage_path=str(tmp_path),
        stop={"training_iteration": 2},
        callbacks=[MLflowLoggerCallback(uri, experiment_name="alive")],
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
    )
    config = watch(ppo(Alive, batch=120))
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    assert (result.error, result.metrics["training_iteration"]) == (None, 2)
    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("alive").experiment_id])
    lasts = {k: v for k, v in run.data.metrics.items() if k.startswith("env") and "/last" in k}
    assert lasts["env_runners/episode_stats/info/reward/alive/last"] == 1
    assert sorted(lasts.values()) == [1, 2, 3, 4, 5]
    assert evaluated_at(result) == [1, 2]


@pytest.mark.slow
def test_an_asynchronous_algorithm_is_evaluated_and_keeps_its_best(build, tmp_path):
    config = APPOConfig().environment(Walk).env_runners(num_env_runners=1)
    config.training(train_batch_size_per_learner=100).reporting(min_time_s_per_iteration=1)
    algorithm = build(watch(config, tmp_path))
    for _ in range(3):
        algorithm.train()
    algorithm.stop()
    means = episodes_frame(tmp_path).groupby("iteration")["episode_return"].mean()
    best = json.loads((tmp_path / "best/best.json").read_text())
    assert (len(means), best["value"]) == (2, pytest.approx(np.max(means)))
