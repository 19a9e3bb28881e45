import copy
import pickle
import uuid

import gymnasium as gym
import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_tools import TraceEpisode, read_episodes
from tests.envs import Walk
from tests.helpers import assert_all_recorded, assert_records, evaluated, points, ppo, traces


class Scaled(gym.RewardWrapper):
    factor = 100

    def reward(self, reward):
        return self.factor * reward


class Wrapping(RLlibCallback):
    def on_environment_created(self, *, env, **kwargs):
        env.envs = [Scaled(sub_env) for sub_env in env.envs]


@pytest.mark.parametrize("order", [1, -1])
def test_the_tap_is_outside_users_wrappers_in_any_order(build, log, order):
    config = ppo(log=log).callbacks([Wrapping, TraceEpisode][::order])
    algorithm = build(evaluated(config, episodes=1))
    reported = algorithm.train()["evaluation"]["env_runners"]
    (logged,), (episode,) = log.episodes("eval"), read_episodes(algorithm.logdir)
    assert episode.rewards.tolist() == [100 * reward for reward in logged.rewards]
    assert reported["episode_return_mean"] == pytest.approx(100 * logged.total)
    rewards = log.episodes("train")[0].rewards
    assert traces(algorithm.logdir)["iter_000001"]["trace_reward/step"] == points(
        [100 * r for r in rewards], 1
    )


def test_a_wrapper_added_later_is_inside_too(build, log):
    algorithm = build(evaluated(ppo(log=log), episodes=1))
    algorithm.evaluate()
    envs = algorithm.eval_env_runner.env.unwrapped.envs
    envs[0] = Scaled(envs[0])
    algorithm.evaluate()
    before, after = read_episodes(algorithm.logdir)
    assert after.rewards.tolist() == (100 * before.rewards).tolist()
    assert len(log.episodes()) == 2


def test_a_tapped_sub_env_is_still_the_users_env(build):
    algorithm = build(ppo().callbacks([TraceEpisode, Wrapping]))
    algorithm.train()
    vector = algorithm.env_runner.env.unwrapped
    env = vector.envs[0]
    assert isinstance(env, Scaled)
    assert type(env.unwrapped) is Walk
    assert env.spec.id == "rllib-single-agent-env-v0"
    assert env.render().shape == vector.render()[0].shape == (16, 16, 3)
    env.factor = 0
    assert env.step(1)[1] == 0
    assert vector.get_attr("factor") == (0,)
    assert type(copy.deepcopy(env)) is Scaled


def test_a_tapped_sub_env_pickles_without_the_tap(build):
    algorithm = build(ppo("CartPole-v1").callbacks(TraceEpisode))
    algorithm.train()
    env = algorithm.env_runner.env.unwrapped.envs[0]
    assert type(pickle.loads(pickle.dumps(env))) is gym.wrappers.TimeLimit


def test_a_callback_that_renders_each_step(build, log):
    def render(*, env, env_index, metrics_logger, **kwargs):
        metrics_logger.log_value(
            "brightness", int(env.envs[env_index].render()[0, 0, 0]), reduce="max"
        )

    algorithm = build(
        evaluated(ppo(log=log, envs=3).callbacks(TraceEpisode, on_episode_step=render))
    )
    reported = algorithm.evaluate()["env_runners"]
    assert reported["brightness"] == 10 * max(episode.length for episode in log.episodes())


@pytest.mark.parametrize("hook", ["on_episode_created", "on_episode_end"])
def test_a_reset_between_episodes_takes_no_seed(build, log, hook):
    def reset(*, env, env_index, **kwargs):
        env.envs[env_index].reset()

    algorithm = build(evaluated(ppo(log=log, envs=2).callbacks(**{hook: reset}), episodes=7))
    algorithm.evaluate()
    logged = sorted(log.episodes(), key=lambda episode: episode.seed)
    assert [episode.seed for episode in logged] == list(range(1_000_000, 1_000_007))
    for episode, truth in zip(read_episodes(algorithm.logdir), logged, strict=True):
        assert_records(episode, truth)


def test_a_reset_after_ours_is_what_the_record_starts_with(build, log):
    def reset(*, env, env_index, **kwargs):
        env.envs[env_index].reset(seed=5)

    algorithm = build(evaluated(ppo(log=log).callbacks(on_episode_start=reset), episodes=2))
    algorithm.evaluate()
    for episode, truth in zip(read_episodes(algorithm.logdir), log.episodes(), strict=True):
        assert episode.seed == 5
        assert_records(episode, truth)


def test_a_bug_in_a_users_callback_is_not_hidden(build):
    def fail(**kwargs):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        build(evaluated(ppo().callbacks(on_episode_end=fail))).evaluate()


def test_a_step_method_that_the_user_replaces_can_call_the_old_one(build, log):
    algorithm = build(evaluated(ppo(log=log)))
    algorithm.evaluate()
    log.take()
    env = algorithm.eval_env_runner.env.unwrapped.envs[0]
    step, actions = env.step, []
    env.step = lambda action: (actions.append(action), step(action))[1]
    algorithm.train()
    played = log.episodes("eval")
    assert_all_recorded(list(read_episodes(algorithm.logdir, iteration=1)), played)
    assert len(actions) == sum(episode.length for episode in played)


@pytest.mark.parametrize("order", [1, -1])
def test_a_step_hook_mixed_into_our_callback_fires(build, order):
    class Counting(RLlibCallback):
        def on_episode_step(self, *, metrics_logger, **kwargs):
            metrics_logger.log_value("seen", 1, reduce="sum")

    mixed = type(TraceEpisode)("Mixed", (TraceEpisode, Counting)[::order], {})
    result = build(ppo().callbacks(mixed)).train()["env_runners"]
    assert result["seen"] == result["num_env_steps_sampled"] == 60


def test_episode_ids_do_not_repeat_in_runs_with_one_seed(build):
    ids = set()
    for _ in range(2):
        algorithm = build(evaluated(ppo()))
        algorithm.evaluate()
        ids |= {uuid.UUID(episode.episode_id) for episode in read_episodes(algorithm.logdir)}
    assert len(ids) == 10
    assert {each.version for each in ids} == {4}
