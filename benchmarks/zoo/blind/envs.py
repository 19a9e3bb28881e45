"""Small operations tasks without bugs, built of short methods that a variant can replace."""

import math

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


def vector(size):
    """An unbounded space of float32 vectors."""
    return Box(-np.inf, np.inf, (size,), np.float32)


class Task(gym.Env):
    """An episode of at most `horizon` steps. The config overrides class attributes."""

    horizon = 32

    def __init__(self, config=None):
        for key, value in (config or {}).items():
            if not hasattr(self, key):
                raise ValueError(f"unknown setting: {key}")
            setattr(self, key, value)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin()
        return self.observation(), {}

    def step(self, action):
        reward = float(self.advance(action))
        self.t += 1
        return self.observation(), reward, self.terminated(), self.truncated(), {}

    def observation(self):
        return np.array(self.features(), np.float32)

    def terminated(self):
        return False

    def truncated(self):
        return self.t >= self.horizon


class Thermostat(Task):
    """Holds a room at its setpoint with a heater of up to 6 kW."""

    observation_space = vector(3)
    action_space = Box(0.0, 6.0, (1,), np.float32)

    def begin(self):
        self.setpoint = self.np_random.uniform(18, 23)
        self.room = self.np_random.uniform(15, 25)
        self.outside = self.np_random.uniform(-5, 15)

    def features(self):
        return [(self.room - self.setpoint) / 3, (self.outside - 5) / 10, (self.setpoint - 20) / 3]

    def power(self, action):
        return min(max(float(action[0]), 0.0), 6.0)

    def advance(self, action):
        power = self.power(action)
        self.room += 0.6 * power - 0.1 * (self.room - self.outside) + self.np_random.normal(0, 0.1)
        return -0.2 * abs(self.room - self.setpoint) - 0.005 * power


class Battery(Task):
    """Sells, holds or buys a quarter of its capacity each hour, at a price with two daily peaks."""

    horizon = 24
    observation_space = vector(5)
    action_space = Discrete(3)

    def begin(self):
        self.charge = 0.0
        self.start = int(self.np_random.integers(12))
        self.price = self.quote(0)

    def phase(self, t):
        return 2 * math.pi * (self.start + t) / 12

    def quote(self, t):
        return 1 + 0.7 * math.sin(self.phase(t)) + self.np_random.normal(0, 0.05)

    def features(self):
        phase, left = self.phase(self.t), 1 - self.t / self.horizon
        return [2 * self.charge - 1, self.price - 1, math.sin(phase), math.cos(phase), left]

    def trade(self, action):
        """Moves energy, and returns how many quarters were bought."""
        before = self.charge
        self.charge = min(max(before + (int(action) - 1) / 4, 0.0), 1.0)
        return 4 * (self.charge - before)

    def advance(self, action):
        reward = -self.trade(action) * self.price
        self.price = self.quote(self.t + 1)
        return reward


class Inventory(Task):
    """Orders up to 6 units a day, which are paid at once and can be sold two days later."""

    observation_space = vector(3)
    action_space = Discrete(7)

    def begin(self):
        self.stock = int(self.np_random.integers(6))
        self.on_order = 0
        self.rate = self.np_random.uniform(1, 5)

    def features(self):
        return [self.stock / 5 - 1, self.on_order / 3 - 1, (self.rate - 3) / 2]

    def sell(self, demand):
        sold = min(self.stock, demand)
        self.stock -= sold
        return sold

    def receive(self, order):
        self.stock = min(self.stock + self.on_order, 20)
        self.on_order = order

    def profit(self, sold, order):
        return 0.3 * sold - 0.1 * order - 0.03 * self.stock

    def advance(self, action):
        reward = self.profit(self.sell(int(self.np_random.poisson(self.rate))), int(action))
        self.receive(int(action))
        return reward


class Dispatcher(Task):
    """Sends each job to one of four machines, and pays for the time that it waits there."""

    observation_space = vector(5)
    action_space = Discrete(4)

    def begin(self):
        self.backlog = self.np_random.uniform(0, 2, 4)
        self.job = self.draw_job()

    def draw_job(self):
        return self.np_random.uniform(0.3, 1.7)

    def features(self):
        return [*(self.backlog - 1), self.job - 1]

    def assign(self, machine):
        wait = self.backlog[machine]
        self.backlog[machine] += self.job
        return wait

    def advance(self, action):
        wait = self.assign(int(action))
        self.backlog = np.clip(self.backlog - self.np_random.uniform(0, 0.7, 4), 0, 6)
        self.job = self.draw_job()
        return -0.3 * wait


class MaskedDispatcher(Dispatcher):
    """One machine is down at each step. The last four features are 1 for those that are up."""

    observation_space = vector(9)

    def begin(self):
        super().begin()
        self.down = self.np_random.integers(4)

    def features(self):
        return [*super().features(), *(np.arange(4) != self.down)]

    def advance(self, action):
        penalty = float(action == self.down)
        self.down = self.np_random.integers(4)
        return super().advance(action) - penalty


class Courier(Task):
    """Drives across a square yard to a random address, which ends the episode."""

    size = 5
    step_cost = 0.03
    observation_space = vector(4)
    action_space = Discrete(4)
    moves = ((1, 0), (-1, 0), (0, 1), (0, -1))

    def begin(self):
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.place, self.address = (divmod(int(cell), self.size) for cell in cells)

    def features(self):
        (x, y), (to_x, to_y) = self.place, self.address
        return [(to_x - x) / 2, (to_y - y) / 2, x / self.size, y / self.size]

    def distance(self):
        return sum(abs(a - b) for a, b in zip(self.place, self.address, strict=True))

    def advance(self, action):
        moved = zip(self.place, self.moves[int(action)], strict=True)
        self.place = tuple(min(max(a + b, 0), self.size - 1) for a, b in moved)
        return 1.0 if self.distance() == 0 else -self.step_cost

    def terminated(self):
        return self.distance() == 0
