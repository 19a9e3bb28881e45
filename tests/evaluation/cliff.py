"""An env with a known point of no return, and checkpoints and episodes of it that we control."""

import sys

import gymnasium as gym
import numpy as np

from rllib_tools import Episode
from tests.helpers import ppo

SAFE, FATAL = 0, 1


class Cliff(gym.Env):
    """Once `FATAL` is taken, the episode is lost, and `how` says in which way that shows later."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config):
        self.length, self.how = config.get("length", 50), config.get("how", "fail")
        self.offset, self.ice = config.get("offset", 0), config.get("ice", False)
        if self.how == "exit at once":
            sys.exit(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.fell_at = 0, None
        self.luck = self.np_random.random()
        return self.look(), {}

    def step(self, action):
        if (action == FATAL or self.ice) and self.fell_at is None:
            self.fell_at = self.t
        self.t += 1
        shows = self.fell_at is not None and self.t == self.fell_at + 5
        if shows and self.how == "raise":
            raise RuntimeError("it hit the ground")
        if shows and self.how == "exit":
            sys.exit(0)
        info = {"collision": 1} if shows else {}
        if self.t == self.length and self.how == "fail":
            info["is_success"] = self.fell_at is None
        observation = self.look() * (np.nan if shows and self.how == "nan" else 1)
        return observation, float(self.fell_at is None), self.t == self.length, False, info

    def look(self):
        return np.array([self.luck + self.offset, self.np_random.random()], np.float32)


def save_policy(algorithm, path, action):
    """Saves a checkpoint whose greedy policy always takes this action."""
    weights = algorithm.learner_group.get_weights()["default_policy"]
    weights["pi.net.mlp.0.weight"] = np.zeros_like(weights["pi.net.mlp.0.weight"])
    weights["pi.net.mlp.0.bias"] = np.eye(2, dtype=np.float32)[action]
    algorithm.learner_group.set_weights({"default_policy": weights})
    return algorithm.save_to_path(path)


def cliff(**env_config):
    return ppo(Cliff, **env_config).environment(disable_env_checking=True)


def by_hand(seed, fatal_step, **env_config):
    """Plays an episode without any code of ours, and takes `FATAL` once."""
    env = Cliff(env_config)
    observation, info = env.reset(seed=seed)
    steps = {"observations": [observation], "infos": [info], "actions": [], "rewards": []}
    for t in range(env.length):
        action = FATAL if t == fatal_step else SAFE
        observation, reward, _, _, info = env.step(action)
        for name, value in zip(steps, (observation, info, action, reward), strict=True):
            steps[name].append(value)
    return Episode(seed=seed, terminated=True, **steps)
