"""Envs without bugs that have something unusual about them."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from benchmarks.zoo.blind.envs import Battery, Courier, Dispatcher, Task, Thermostat, vector


class GrowingYard(Courier):
    """Takes its size from `next_size`, which a curriculum sets, at each reset."""

    next_size = 3

    def begin(self):
        self.size = self.next_size
        super().begin()


class ShapedCourier(Courier):
    """Adds a bonus for each step towards the address, which fades over its first 500 steps."""

    steps = 0

    def advance(self, action):
        self.steps += 1
        before = self.distance()
        reward = super().advance(action)
        return reward + max(0.0, 1 - self.steps / 500) * (before - self.distance())


class SettledBattery(Battery):
    """Pays the whole day's profit in the last step, and shows the balance until then."""

    horizon = 12
    observation_space = vector(6)

    def begin(self):
        super().begin()
        self.balance = 0.0

    def features(self):
        return [*super().features(), self.balance / 4]

    def advance(self, action):
        self.balance += super().advance(action)
        return self.balance if self.t + 1 == self.horizon else 0.0

    def terminated(self):
        return self.t >= self.horizon

    def truncated(self):
        return False


class EndlessDispatcher(Dispatcher):
    """A continuing task, whose one episode never ends."""

    def truncated(self):
        return False


class PaddedDispatcher(Dispatcher):
    """Has the observation of the largest site, with zeros for the machines that this one lacks."""

    observation_space = Dict({"backlog": vector(12), "job": vector(1), "site": Discrete(3)})

    def observation(self):
        backlog = np.zeros(12, np.float32)
        backlog[:4] = self.backlog - 1
        return {"backlog": backlog, "job": np.array([self.job - 1], np.float32), "site": 0}


class Pricing(Task):
    """A contextual bandit: each episode offers one customer one of five prices."""

    observation_space = vector(1)
    action_space = Discrete(5)

    def begin(self):
        self.budget = self.np_random.uniform(1, 6)

    def features(self):
        return [(self.budget - 3.5) / 1.5]

    def advance(self, action):
        price = action + 1
        return price / 5 * (price < self.budget + self.np_random.normal(0, 0.2))

    def terminated(self):
        return True


class Pump(Task):
    """Pumps whenever power is cheap. The best action is always at one of its bounds."""

    observation_space = vector(1)
    action_space = Box(0.0, 1.0, (1,), np.float32)

    def begin(self):
        self.price = self.np_random.uniform(0, 2)

    def features(self):
        return [2 * (self.price - 1)]

    def advance(self, action):
        reward = float(np.clip(action[0], 0, 1)) * (1 - self.price)
        self.begin()
        return reward


class ThermostatInCents(Thermostat):
    """Costs hundreds of cents a step."""

    def advance(self, action):
        return 1000 * super().advance(action)


class Nim(MultiAgentEnv):
    """Two players take 1 to 3 stones in turn. Who takes the last wins 1, and the other loses 1."""

    def __init__(self, config=None):
        super().__init__()
        self.possible_agents = self.agents = ["first", "second"]
        self.observation_spaces = dict.fromkeys(self.agents, vector(13))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(3))

    def view(self):
        return np.eye(13, dtype=np.float32)[self.stones]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stones = int(self.np_random.integers(5, 13))
        return {"first": self.view()}, {}

    def step(self, actions):
        ((mover, action),) = actions.items()
        other = "second" if mover == "first" else "first"
        self.stones = max(self.stones - int(action) - 1, 0)
        if self.stones:
            return {other: self.view()}, {}, {"__all__": False}, {"__all__": False}, {}
        views = {mover: self.view(), other: self.view()}
        ended = {mover: True, other: True, "__all__": True}
        return views, {mover: 1.0, other: -1.0}, ended, {"__all__": False}, {}
