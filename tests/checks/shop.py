"""A small shop, whose config names its bug. It loads no Ray, so that each check starts quickly."""

import ctypes
import time

import gymnasium as gym
import numpy as np


class Shop(gym.Env):
    """Orders stock and sets a price, for 12 days."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = gym.spaces.Box(0, 1, (2,), np.float32)
    shelf, instances = [0.0], []

    def __init__(self, config):
        self.bug = config.get("bug")
        self.instances.append(self)
        if self.bug == "one instance" and self.instances[1:]:
            raise RuntimeError("the port is taken")
        if self.bug != "shared":
            self.shelf = [0.0]
        self.own = np.random.default_rng(0 if self.bug == "own seed" else None)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=7 if self.bug == "fixed seed" else seed)
        self.day, self.seed = 0, seed
        if self.bug != "leak":
            self.shelf[0] = 0.0
        self.cost = self.draw()
        return self.look(), {}

    def draw(self):
        if self.bug == "clock":
            return time.perf_counter() * 1e6 % 1
        return (self.own if self.bug in ("noise", "own seed") else self.np_random).random()

    def look(self):
        return np.float32([self.shelf[0], self.cost, self.day / 12])

    def step(self, action):
        before, (order, price) = self.look(), action
        self.day += 1
        if (self.seed, self.day) == (1_000_003, 5):
            {"crash": lambda: ctypes.string_at(0), "hang": lambda: time.sleep(99)}.get(
                self.bug, int
            )()
        if self.bug == "surprise":
            self.cost = self.draw()
        self.shelf[0] = self.shelf[0] / 2 + order
        reward = self.shelf[0] * (0.5 if self.bug == "no price" else price) / 4 - order * self.cost
        if self.bug != "surprise":
            self.cost = self.draw()
        has_quit = self.bug == "quit" and bool(order < 0.15)
        info = {"is_success": self.day == 12}
        observation = before if self.bug == "late" else self.look()
        return observation, reward - 3 * (self.bug == "quit"), has_quit, self.day == 12, info


class Line(gym.Env):
    """A point on a line, in the unusual or wrong way that `kind` names."""

    observation_space = gym.spaces.Box(-99, 99, (1,), np.float32)
    action_space = gym.spaces.MultiDiscrete([3, 2])

    def __init__(self, config):
        self.kind, self.fuel = config["kind"], 2000

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x, self.speed = 0, self.np_random.uniform(-1, 1), 0
        return np.float32([self.x]), {}

    def step(self, action):
        push, use = action[0] - 1, action[1]
        self.t += 1
        self.fuel -= self.kind == "slow leak"
        self.x += (self.speed if self.kind == "inertia" else push * (self.fuel > 0)) / 100
        self.speed += push
        works = {"late use": self.t > 320, "far door": self.x > 5}.get(self.kind, True)
        reward = use * works - self.x**2 - push**2 / 10
        info = {"is_success": bool(use and works)} if self.kind == "far door" else {}
        is_over = self.t == (330 if self.kind == "late use" else 20)
        observation = np.float32([self.x] * (2 if (self.kind, self.t) == ("shape", 3) else 1))
        if self.kind == "old":
            return observation, reward, is_over, info
        return observation, [reward] * 2 if self.kind == "rewards" else reward, False, is_over, info
