"""Gymnasium's normalising wrappers: evaluation plays with training's statistics, or not at all."""

import copy
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward, TransformReward

from rllib_tools import evaluate_checkpoint, read_episodes, replay, watch
from tests.evaluation.policies import Sign
from tests.helpers import evaluated, ppo


class Normalised(gym.Wrapper):
    def __init__(self, config):
        env = NormalizeObservation(Sign()) if config.get("observations", True) else Sign()
        super().__init__(NormalizeReward(env) if config.get("rewards") else env)


def trainings_moments(algorithm):
    """The mean and variance of all observations, from the wrappers of the sampling runners."""

    def read(runner):
        return [(rms.mean, rms.var, rms.count) for rms in runner.env.unwrapped.get_attr("obs_rms")]

    is_local = not algorithm.config.num_env_runners
    found = algorithm.env_runner_group.foreach_env_runner(read, local_env_runner=is_local)
    means, variances, counts = map(np.array, zip(*(e for own in found for e in own), strict=True))
    means, variances = means.astype(float), variances.astype(float)
    mean = np.average(means, axis=0, weights=counts)
    return mean, np.average(variances + (means - mean) ** 2, axis=0, weights=counts)


def assert_played_as_trained(episodes, module, mean, variance):
    for episode in episodes:
        env = Sign()
        raw = [env.reset(seed=episode.seed)[0]]
        answers = [env.step(action) for action in episode.actions]
        scaled = (np.array(raw + [each[0] for each in answers]) - mean) / np.sqrt(variance + 1e-8)
        assert episode.observations == pytest.approx(scaled, abs=1e-4)
        assert episode.rewards.tolist() == [each[1] for each in answers]
        batch = {"obs": torch.tensor(scaled[:-1], dtype=torch.float32)}
        logits = module.forward_inference(batch)["action_dist_inputs"]
        assert episode.actions.tolist() == logits.argmax(-1).tolist()


@pytest.mark.parametrize(
    ("runners", "mode"),
    [
        pytest.param(0, "sync", marks=pytest.mark.sample),
        pytest.param(2, "sync", marks=pytest.mark.slow),
        pytest.param(0, "async", marks=pytest.mark.slow),
    ],
)
def test_evaluation_and_the_best_have_trainings_statistics(build, tmp_path, runners, mode):
    config = ppo(Normalised, runners=runners, envs=2, rewards=True)
    config.env_runners(gym_env_vectorize_mode=mode).evaluation(evaluation_interval=1)
    algorithm = build(watch(config, tmp_path / "run"))
    trained = {}
    for iteration in (1, 2):
        algorithm.train()
        trained[iteration] = copy.deepcopy(algorithm.get_module()), *trainings_moments(algorithm)
        episodes = list(read_episodes(tmp_path / "run", iteration=iteration))
        assert len(episodes) == 10
        assert_played_as_trained(episodes, *trained[iteration])

    best = json.loads((tmp_path / "run/best/best.json").read_text())
    result = evaluate_checkpoint(tmp_path / "run/best", 10, output_dir=tmp_path / "scores")
    assert result.episode_return_mean == pytest.approx(best["value"])
    assert_played_as_trained(read_episodes(result.path), *trained[best["iteration"]])
    replayed = replay(tmp_path / "run", env=f"{__name__}:Normalised", env_config={"rewards": True})
    assert [each.confirmed for each in replayed.episodes] == [True] * 20


def test_a_restored_run_is_evaluated_with_the_checkpoints_statistics(saved, build):
    checkpoint = saved(evaluated(ppo(Normalised)))
    moments = trainings_moments(saved.algorithm)
    restored = build(watch(evaluated(ppo(Normalised))))
    restored.restore_from_path(checkpoint)
    restored.evaluate()
    assert_played_as_trained(read_episodes(restored.logdir), saved.algorithm.get_module(), *moments)


def test_a_checkpoint_without_the_statistics_is_refused(saved, cli):
    error = cli("evaluate", saved(ppo(Normalised)), "-o", "scores", status=2).err
    assert "NormalizeObservation" in error
    assert "watch(config)" in error
    assert not list(Path("scores").rglob("*.jsonl"))


@pytest.mark.expects_fault("Wrap both envs alike")
def test_an_env_without_the_wrapper_gets_no_score(saved, cli, said):
    without = {"observations": False}
    checkpoint = saved(evaluated(ppo(Normalised), overrides={"env_config": without}))
    assert np.isnan(saved.result["evaluation"]["env_runners"].get("episode_return_mean", np.nan))
    assert said("Wrap both envs alike")
    assert "Wrap both envs alike" in cli("evaluate", checkpoint, status=2).err
    cli("evaluate", checkpoint, "-n", 2, "--env-config", '{"observations": true}')


def test_two_policies_meet_the_same_starts_behind_their_own_statistics(saved, cli):
    old = saved(evaluated(ppo(Normalised)), "old")
    saved.algorithm.train()
    new = saved.algorithm.save_to_path(Path("new").resolve())
    cli("evaluate", old, new, "-n", 10, "-o", "scores")
    assert cli("compare", "scores", "--json").data["setup_differences"] == []
    cli("export", "scores", "--trial", "old", "--to", "jsonl", "-o", "starts.jsonl")
    cli("evaluate", new, "--starts", "starts.jsonl", "--require", "length == 10")


class Adapter(gym.Env):
    def __init__(self, config):
        self.held = {"sign": NormalizeObservation(Sign())}
        self.observation_space = self.held["sign"].observation_space
        self.action_space = Sign.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.held["sign"].reset(seed=seed)

    def step(self, action):
        return self.held["sign"].step(action)


def test_a_wrapper_within_an_adapter(saved):
    checkpoint = saved(evaluated(ppo(Adapter)))
    running = saved.algorithm.env_runner.env.unwrapped.envs[0].unwrapped.held["sign"].obs_rms
    episodes = read_episodes(evaluate_checkpoint(checkpoint, 5).path)
    assert_played_as_trained(episodes, saved.algorithm.get_module(), running.mean, running.var)


class Clipped(gym.Wrapper):
    """Pays 100 for a right action, of which the learner gets a scaled and clipped amount."""

    def __init__(self, config):
        paying = TransformReward(Sign(), lambda reward: 100 * reward)
        super().__init__(ClipReward(NormalizeReward(paying), -10, 10))


def test_a_clip_of_scaled_rewards_does_not_clip_the_score(build):
    algorithm = build(evaluated(ppo(Clipped)))
    algorithm.train()
    assert {r for e in read_episodes(algorithm.logdir) for r in e.rewards} == {0, 100}
    assert all(each.confirmed for each in replay(algorithm.logdir, trust=True).episodes)


@pytest.mark.slow
@pytest.mark.expects_fault("cannot be undone in async mode")
def test_in_async_mode_such_a_clip_is_refused(build, said):
    build(evaluated(ppo(Clipped).env_runners(gym_env_vectorize_mode="async"))).evaluate()
    assert said("gym_env_vectorize_mode='sync'")
