import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from rllib_tools import RecordEvaluation, TraceEpisode, read_episodes
from tests.envs import Endless, NativeWalks
from tests.evaluation.test_record_evaluation import Counting
from tests.helpers import (
    assert_all_recorded,
    assert_same,
    assert_shows,
    evaluated,
    points,
    ppo,
    traces,
)

BEST = TraceEpisode.options(select="best", every=1)


@pytest.mark.sample
def test_async(build, log):
    config = ppo(log=log, envs=3, lengths=[3, 5, 30]).env_runners(gym_env_vectorize_mode="async")
    algorithm = build(evaluated(config.callbacks([BEST, Counting]), episodes=7))
    for iteration in (1, 2):
        reported = algorithm.train()["evaluation"]["env_runners"]
        episodes, logged = (
            list(read_episodes(algorithm.logdir, iteration=iteration)),
            log.take("eval"),
        )
        assert [episode.seed for episode in episodes] == list(range(1_000_000, 1_000_007))
        assert_all_recorded(episodes, logged)
        assert (
            reported["stepped"]
            == reported["num_env_steps_sampled"]
            == sum(e.length for e in logged)
        )
        best = max(log.take("train"), key=lambda episode: episode.total)
        assert_shows(traces(algorithm.logdir)[f"iter_{iteration:06}"], best)


def test_observing_an_async_env_does_not_change_training(build):
    def weights(callbacks):
        algorithm = build(
            ppo(envs=2).env_runners(gym_env_vectorize_mode="async").callbacks(callbacks)
        )
        algorithm.train()
        return algorithm.learner_group.get_weights()

    assert_same(weights(BEST), weights(None))


def test_async_with_fewer_episodes_than_envs_and_a_cut(build):
    config = ppo(Endless, envs=3).env_runners(gym_env_vectorize_mode="async")
    algorithm = build(evaluated(config, RecordEvaluation(max_steps=5), episodes=2))
    algorithm.evaluate()
    algorithm.evaluate()
    assert [(e.length, e.ending) for e in read_episodes(algorithm.logdir)] == [(5, "cut")] * 4


def native(env=NativeWalks, log=None, **more):
    return ppo(env, log, envs=4, **more).env_runners(gym_env_vectorize_mode="vector_entry_point")


def test_a_native_vector_env(build, log):
    config = native(log=log, lengths=[3, 30]).callbacks([BEST, Counting])
    algorithm = build(evaluated(config, episodes=10))
    reported = algorithm.train()["evaluation"]["env_runners"]
    episodes = list(read_episodes(algorithm.logdir))
    assert [(e.index, e.seed) for e in episodes] == [(i, None) for i in range(10)]
    # Fair: each slot's first episode after each reset, and none of the short ones after it.
    firsts = {e.seed: e for e in log.episodes("eval") if e.seed is not None}
    assert len(log.episodes("eval")) > 12
    for episode in episodes:
        logged = firsts[1_000_000 + episode.index]
        assert_same([episode.observations, episode.actions], [logged.observations, logged.actions])
        assert episode.rewards.tolist() == logged.rewards
        assert [info["x"] for info in episode.infos] == list(range(logged.length + 1))
    assert reported["stepped"] == sum(episode.length for episode in episodes)
    assert reported["episode_len_mean"] == np.mean([episode.length for episode in episodes])
    best = max(log.episodes("train"), key=lambda episode: episode.total)
    assert traces(algorithm.logdir)["iter_000001"]["trace_obs/0"] == points(
        o[0] for o in best.observations
    )


def test_gymnasiums_native_cartpole(build):
    config = native("CartPole-v1", batch=200).callbacks(BEST)
    algorithm = build(
        config.evaluation(
            evaluation_interval=1,
            evaluation_duration=6,
            custom_evaluation_function=RecordEvaluation(max_steps=12),
        )
    )
    algorithm.train()
    episodes = list(read_episodes(algorithm.logdir))
    assert len(episodes) == 6
    assert {episode.ending for episode in episodes} <= {"cut", "terminated"}
    assert all(
        abs(e.observations[0]).max() <= 0.05 and e.episode_return == e.length for e in episodes
    )


class SameStep(NativeWalks):
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012


def test_a_vector_env_whose_episodes_rllib_would_misread_is_refused(build):
    with pytest.raises(ValueError, match=r"AutoresetMode\.NEXT_STEP"):
        build(native(SameStep).callbacks(TraceEpisode))
