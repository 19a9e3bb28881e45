"""From an env on which PPO learns nothing, through the finding, to a run that learns.

Run: python -m examples.does_not_learn
"""

import tempfile

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig

from rllib_tools import check, watch


class CartPoleWithBarometer(gym.ObservationWrapper):
    """CartPole that also reports the air pressure, in pascal or in the unit that it is given."""

    def __init__(self, config):
        super().__init__(gym.make("CartPole-v1"))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float32)
        self.unit = config.get("unit", 1)

    def observation(self, observation):
        pressure = self.np_random.normal(101_325, 500)
        return np.append(observation, pressure / self.unit).astype(np.float32)


def train_and_check(env_config):
    config = PPOConfig().environment(CartPoleWithBarometer, env_config=env_config)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=16).debugging(seed=0)
    config.training(lr=0.002, train_batch_size_per_learner=1024, minibatch_size=256, num_epochs=3)
    config.rl_module(model_config={"fcnet_hiddens": [64, 64]})

    algorithm = watch(config, tempfile.mkdtemp(prefix="does_not_learn_")).build_algo()
    for _ in range(15):
        result = algorithm.train()
    print(f"The return is {result['env_runners']['episode_return_mean']:.0f}.\n")
    print(check(algorithm))
    algorithm.stop()


if __name__ == "__main__":
    print("With the pressure in pascal:")
    train_and_check({})
    print("\nThe finding says to scale obs/4 to about 1. With the pressure in bar:")
    train_and_check({"unit": 100_000})
