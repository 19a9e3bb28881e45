"""A seed meets the same start in every evaluation, or we say why not."""

import itertools

import gymnasium as gym
import pytest

from rllib_tools import RecordEvaluation, read_episodes
from tests.envs import Team, Walk
from tests.evaluation.policies import Sensor, Sensors
from tests.helpers import assert_all_recorded, by_agent, evaluated, ppo


class Worn(Sensor):
    """Each episode leaves its mark on the next."""

    resets = 0

    def reset(self, **kwargs):
        self.resets += 1
        observation, _ = super().reset(**kwargs)
        return observation + self.resets, {"resets": self.resets}


class Levels(Walk):
    def __init__(self, config):
        super().__init__(config)
        self.level = config["level"]

    def begin(self):
        observation, info = super().begin()
        return observation + self.level, {**info, "level": self.level}


def thrice(algorithm):
    for _ in range(3):
        algorithm.evaluate()
    return list(read_episodes(algorithm.logdir))


@pytest.mark.parametrize("fields", [None, []])
def test_an_env_that_keeps_state_gets_one_warning(build, said, fields):
    thrice(build(evaluated(ppo(Worn, envs=2), RecordEvaluation(fields=fields))))
    (warning,) = said("another first observation")
    assert "Seed 1000000" in warning
    assert "fresh_envs=True" in warning


@pytest.mark.parametrize(
    ("runners", "mode"),
    [(0, "sync"), *(pytest.param(*p, marks=pytest.mark.slow) for p in [(1, "sync"), (0, "async")])],
)
def test_fresh_envs_play_one_episode_each_inside_the_users_wrappers(build, said, runners, mode):
    def wrap(*, env, **kwargs):
        if mode == "sync":
            env.envs = [gym.wrappers.TimeLimit(each, 3) for each in env.envs]

    config = ppo(Worn, envs=2).callbacks(on_environment_created=wrap)
    config.env_runners(gym_env_vectorize_mode=mode)
    episodes = thrice(build(evaluated(config, RecordEvaluation(fresh_envs=True), runners=runners)))
    length = 3 if mode == "sync" else 8
    assert [(e.infos[0]["resets"], e.length) for e in episodes] == [(1, length)] * 15
    assert not said("another first observation")


def test_fresh_envs_with_many_agents(build, log):
    config = evaluated(by_agent(ppo(Team, log, envs=2)), RecordEvaluation(fresh_envs=True))
    algorithm = build(config)
    algorithm.evaluate()
    logged = log.episodes("eval")
    assert_all_recorded(list(read_episodes(algorithm.logdir)), logged)
    assert len({episode.env for episode in logged}) == 5


@pytest.mark.parametrize("interval", [1, None])
def test_a_sound_env_gets_no_warning(build, said, interval):
    algorithm = build(evaluated(by_agent(ppo(Team, envs=3)), evaluation_interval=interval))
    algorithm.train()
    thrice(algorithm)
    assert not said("last evaluation")


def test_seats_drawn_by_lot_get_one_warning(build, said):
    lots = itertools.cycle(["one", "one", "one", "two"])
    config = ppo(Sensors, agents="a").multi_agent(
        policies={"one", "two"}, policy_mapping_fn=lambda *_, **__: next(lots)
    )
    thrice(build(evaluated(config)))
    (warning,) = said("last evaluation")
    assert "agent 'a' is played by" in warning
    assert "policy_mapping_fn" in warning


@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_curriculum_is_recorded_as_it_ran_and_is_no_reason_to_warn(build, said, runners):
    function = RecordEvaluation(fields=["infos", "env_config"])
    algorithm = build(evaluated(ppo(Levels, level=1), function, episodes=1, runners=runners))

    def on_runners(act):
        algorithm.eval_env_runner_group.foreach_env_runner(act, local_env_runner=not runners)
        algorithm.evaluate()

    algorithm.evaluate()
    on_runners(lambda runner: runner.config.env_config.update(level=2))  # not yet rebuilt
    on_runners(lambda runner: runner.make_env())
    found = [(e.env_config["level"], e.infos[0]["level"]) for e in read_episodes(algorithm.logdir)]
    assert found == [(1, 1), (1, 1), (2, 2)]
    assert not said("last evaluation")


class FewSeeds(Walk):
    def reset(self, *, seed=None, options=None):
        if seed is not None and seed > 999:
            raise ValueError("no such map")
        return super().reset(seed=seed)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.expects_fault("no such map")
def test_a_rejected_seed_names_the_option(build, said, restart):
    config = ppo(FewSeeds, envs=2).debugging(seed=None)
    config.fault_tolerance(restart_failed_sub_environments=restart)
    build(evaluated(config, episodes=2)).evaluate()
    (error,) = said("is short")
    assert "no such map" in error
    assert "RecordEvaluation(seed=0)" in error
    played = build(evaluated(config, RecordEvaluation(seed=0), episodes=2)).evaluate()
    assert played["env_runners"]["num_episodes"] == 2


def test_fresh_envs_must_be_a_bool():
    with pytest.raises(TypeError, match="fresh_envs must be True or False"):
        RecordEvaluation(fresh_envs="no")
