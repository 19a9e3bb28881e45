"""The envs and wrappers of the faults, and those of their twins that need one."""

import gymnasium as gym
import numpy as np

from benchmarks.zoo.blind.envs import Courier, Dispatcher, Inventory, Thermostat


class MeteredThermostat(Thermostat):
    """Reports in the units of its sensors: kelvin, and the watts that the walls lose."""

    def features(self):
        return [self.room + 273.15, 170 * (self.room - self.outside), self.setpoint + 273.15]


class InventoryInDollars(Inventory):
    """Reports its profit in dollars rather than thousands."""

    def profit(self, sold, order):
        return 1000 * super().profit(sold, order)


class ReseededCourier(Courier):
    """Seeds its generator anew at each reset."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=42, options=options)


class LeftoverClockInventory(Inventory):
    """Counts the days in an attribute that `reset` leaves alone."""

    day = 0

    def advance(self, action):
        self.day += 1
        return super().advance(action)

    def truncated(self):
        return self.day >= self.horizon


class ForkliftCourier(Courier):
    """Ends the episode, at a cost of `crash_cost`, when it drives into the fence."""

    step_cost = 1.0
    crash_cost = 10.0

    def begin(self):
        super().begin()
        self.crashed = False

    def advance(self, action):
        before = self.place
        reward = super().advance(action)
        self.crashed = self.place == before
        return -self.crash_cost if self.crashed else reward

    def terminated(self):
        return self.crashed or super().terminated()


class LaggingDispatcher(Dispatcher):
    """Builds the observation before it applies the action."""

    def step(self, action):
        observation = self.observation()
        return observation, *super().step(action)[1:]


class SignOfReward(gym.RewardWrapper):
    """Bins the reward to -1, 0 or 1."""

    def reward(self, reward):
        return float(np.sign(reward))


class ToKilowatts(gym.ActionWrapper):
    """Maps an action from [-1, 1] to the bounds of the env, but declares the env's space."""

    def action(self, action):
        space = self.env.action_space
        return space.low + (np.asarray(action) + 1) / 2 * (space.high - space.low)


class DeclaredToKilowatts(ToKilowatts):
    """Maps an action from [-1, 1] to the bounds of the env, and declares so."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = gym.spaces.Box(-1.0, 1.0, env.action_space.shape, np.float32)


def wrapped(wrapper, env_class):
    """An env class, for `AlgorithmConfig.environment`, of `env_class` inside `wrapper`."""

    class Wrapped(gym.Wrapper):
        def __init__(self, config=None):
            super().__init__(wrapper(env_class(config)))

    return Wrapped
