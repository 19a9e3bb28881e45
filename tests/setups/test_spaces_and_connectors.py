import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)
from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner

from rllib_tools import TraceEpisode, read_episodes
from tests.envs import Spaces, Walk
from tests.helpers import (
    assert_all_recorded,
    assert_replays,
    evaluated,
    points,
    ppo,
    shown_in,
    traces,
)

UNIT = spaces.Box(-1, 1, (2,), np.float32)
GREY = spaces.Box(0, 1, (42, 42, 1), np.float32)
OBSERVATION_SPACES = {
    "float64": spaces.Box(-1, 1, (3,), np.float64),
    "float16": spaces.Box(-1, 1, (3,), np.float16),
    "int16": spaces.Box(-99, 99, (2, 2), np.int16),
    "discrete": spaces.Discrete(5, start=2),
    "multi-discrete": spaces.MultiDiscrete([3, 4]),
    "multi-binary": spaces.MultiBinary(3),
    "image": spaces.Box(0, 255, (42, 42, 3), np.uint8),
    "text": spaces.Text(8, min_length=8),  # RLlib cannot batch texts of unequal length
    "nested": spaces.Dict(a=UNIT, b=spaces.Tuple([spaces.Discrete(3), spaces.Dict(c=UNIT)])),
}
ACTION_SPACES = {
    "box": spaces.Box(3, 4, (2,), np.float32),
    "multi-discrete": spaces.MultiDiscrete([3, 4]),
    "nested": spaces.Dict(a=UNIT, b=spaces.Tuple([spaces.Discrete(3), UNIT])),
}


class Blank(SingleAgentObservationPreprocessor):
    """Rewrites each observation, so that a record made from RLlib's episode would be wrong."""

    def recompute_output_observation_space(self, input_observation_space, input_action_space):
        return UNIT

    def preprocess(self, observation, episode):
        return np.zeros(2, np.float32)


def check(build, log, config, env):
    algorithm = build(evaluated(config.callbacks(TraceEpisode), episodes=3))
    algorithm.train()
    episodes = list(read_episodes(algorithm.logdir))
    assert_all_recorded(episodes, log.episodes("eval"))
    assert_replays(episodes[0], env)
    return traces(algorithm.logdir)["iter_000001"]


@pytest.mark.parametrize("name", OBSERVATION_SPACES)
def test_observation_spaces(build, log, name):
    settings = {"observation_space": OBSERVATION_SPACES[name]}
    config = ppo(Spaces, log, envs=2, **settings)
    config.env_runners(env_to_module_connector=lambda env, spaces, device: Blank())
    trace = check(build, log, config, Spaces(settings))
    charted = {"image": 0, "text": 0, "discrete": 1, "nested": 5, "int16": 4, "multi-discrete": 2}
    assert sum(tag.startswith("trace_obs/") for tag in trace) == charted.get(name, 3)


@pytest.mark.parametrize("name", ACTION_SPACES)
def test_action_spaces(build, log, name):
    settings = {
        "action_space": ACTION_SPACES[name],
        "observation_space": OBSERVATION_SPACES["nested"],
    }
    config = ppo(Spaces, log, envs=2, **settings)
    config.env_runners(env_to_module_connector=lambda env, spaces, device: FlattenObservations())
    trace = check(build, log, config, Spaces(settings))
    assert sum(tag.startswith("trace_action/") for tag in trace) == (5 if name == "nested" else 2)


def test_frame_stacking(build, log):
    config = ppo(Spaces, log, envs=2, observation_space=GREY)
    config.env_runners(
        env_to_module_connector=lambda env, spaces, device: FrameStackingEnvToModule(num_frames=3)
    )
    config.training(
        learner_connector=lambda observations, actions: FrameStackingLearner(num_frames=3)
    )
    trace = check(build, log, config, Spaces({"observation_space": GREY}))
    assert trace["trace_info/x"] == points([1, 2, 3, 4], 1)


def test_an_lstm(build, log):
    config = ppo(log=log, envs=2).rl_module(
        model_config={"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 5}
    )
    assert shown_in(check(build, log, config, Walk({"mode": "eval"})), log.episodes("train"))
