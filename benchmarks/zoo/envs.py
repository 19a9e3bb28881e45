"""The faults that the zoo plants in Gymnasium's envs, and two small envs of its own."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

UNBOUNDED = {"low": -np.inf, "high": np.inf, "dtype": np.float32}


class Changed(gym.Wrapper):
    """One of Gymnasium's envs. A subclass overrides what it changes."""

    name = "CartPole-v1"

    def __init__(self, config=None):
        self.config = dict(config or {})
        name = self.config.get("name", self.name)
        env = gym.make(name, disable_env_checker=True, max_episode_steps=self.config.get("limit"))
        super().__init__(env)
        self.time = self.lifetime = 0
        size = self.observe(env.reset(seed=0)[0])
        if isinstance(size, np.ndarray) and size.shape != env.observation_space.shape:
            self.observation_space = spaces.Box(shape=size.shape, **UNBOUNDED)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        observation, info = self.env.reset(seed=seed)
        return self.observe(observation), info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(self.act(action))
        self.time += 1
        self.lifetime += 1
        self.action, self.state, self.is_over = action, observation, terminated or truncated
        reward = self.pay(float(reward), info)
        return self.observe(observation), reward, terminated, truncated, info

    def act(self, action):
        return action

    def observe(self, observation):
        return observation

    def pay(self, reward, info):
        return reward * self.config.get("reward_scale", 1)


class NanSensor(Changed):
    """Takes the root of a number that turns negative once the cart has moved far."""

    def observe(self, observation):
        with np.errstate(invalid="ignore"):
            margin = np.sqrt(self.config.get("reach", 0.7) - np.abs(observation[:1]))
        return np.append(observation, margin)


class LogOfZero(Changed):
    """Pays the log of a rounded speed, which is now and then 0."""

    name = "Pendulum-v1"

    def pay(self, reward, info):
        speed = round(abs(float(self.state[2])), 1)
        with np.errstate(divide="ignore"):
            return (reward + 0.1 * float(np.log(speed))) / 10


class ShortTable(Changed):
    """Looks the cart's place up in a table that may be too short."""

    def pay(self, reward, info):
        return ([reward] * self.config.get("size", 6))[int(abs(self.state[0]) * 10)]


class FlakyReset(Changed):
    """Loses its connection at a reset, the more likely the longer it has run."""

    def reset(self, *, seed=None, options=None):
        started = super().reset(seed=seed)
        if self.lifetime > 150 and self.np_random.random() < 1 / 400 + self.lifetime / 10_000:
            raise ConnectionError("The simulator has gone.")
        return started


class NarrowSpace(Changed):
    """Declares bounds that the velocities do not keep to."""

    def __init__(self, config=None):
        super().__init__(config)
        self.observation_space = spaces.Box(-0.5, 0.5, (4,), np.float32)


class Degrees(Changed):
    """Gives its angle in degrees, in a Dict whose space says radians."""

    name = "Pendulum-v1"

    def __init__(self, config=None):
        super().__init__(config)
        bound = self.config.get("bound", np.pi)
        angle, speed = spaces.Box(-bound, bound, (1,)), spaces.Box(-8, 8, (1,))
        self.observation_space = spaces.Dict(angle=angle, speed=speed)

    def observe(self, observation):
        angle = np.degrees(np.arctan2(observation[1:2], observation[:1]))
        return {"angle": angle, "speed": observation[2:]}


class Pressure(Changed):
    """Adds a reading of 10,000 to 90,000."""

    def observe(self, observation):
        return np.append(observation, self.np_random.uniform(1e4, 9e4)).astype(np.float32)


class Milliradians(Changed):
    """Gives one of Acrobot's speeds in thousandths."""

    name = "Acrobot-v1"

    def __init__(self, config=None):
        super().__init__(config)
        self.observation_space = spaces.Box(shape=(6,), **UNBOUNDED)

    def observe(self, observation):
        return observation * np.float32([1, 1, 1, 1, 1, 1000])


class DeadSensor(Changed):
    """Never fills in the pole's angle."""

    def observe(self, observation):
        return observation * np.float32([1, 1, 0, 1])


class StaleObservation(Changed):
    """Returns the reset's observation at every step."""

    name = "Pendulum-v1"

    def observe(self, observation):
        if self.time == 0:
            self.first = observation
        return self.first


class FixedSeed(Changed):
    """Seeds itself with 42 at every reset."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=42)


class FixedStart(Changed):
    """Overwrites its random start."""

    name = "Pendulum-v1"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.unwrapped.state = np.array([np.pi, 0.0])
        return np.float32([-1, 0, 0]), {}


class DoneAtLimit(Changed):
    """Reports its time limit as `terminated`. It may show the agent the time."""

    def observe(self, observation):
        if self.config.get("shows_time"):
            return np.append(observation, self.time / self.config["limit"]).astype(np.float32)
        return observation

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated or truncated, False, info


class WeakMotor(Changed):
    """Declares a range of torques that is far too small for actions that are not normalised."""

    name = "Pendulum-v1"

    def __init__(self, config=None):
        super().__init__(config)
        self.action_space = spaces.Box(-0.01, 0.01, (1,), np.float32)


class CostlyTorque(Changed):
    """Has a cost of control that is thousands of times too high."""

    name = "Pendulum-v1"

    def pay(self, reward, info):
        info.update(reward_upright=reward / 1000, reward_control=-float(self.action[0] ** 2) - 1)
        return info["reward_upright"] + info["reward_control"]


class LargeBonus(Changed):
    """Pays for the speed of the cart far more than for balance."""

    def pay(self, reward, info):
        info.update(balance=0.01 * reward, travel=5 * abs(float(self.state[1])))
        return info["balance"] + info["travel"]


class PaidAtEnd(Changed):
    """Holds all reward back until the episode ends."""

    def pay(self, reward, info):
        if self.time == 1:
            self.owed = 0.0
        self.owed += reward * self.config.get("reward_scale", 1)
        return self.owed * self.is_over


class Swapped(Changed):
    """Swaps left and right: always, or `after` so many steps of its life."""

    def act(self, action):
        if self.lifetime >= self.config.get("after", 0):
            return 1 - action
        return action


class IgnoredAction(Changed):
    """Plays a random action in place of the agent's."""

    def act(self, action):
        return int(self.np_random.integers(2))


class MiniGridView(gym.Wrapper):
    """A MiniGrid env that gives only its image, with the three actions that move."""

    def __init__(self, config):
        from minigrid.wrappers import ImgObsWrapper

        super().__init__(ImgObsWrapper(gym.make(config["name"])))
        self.action_space = spaces.Discrete(3)


class Walk(gym.Env):
    """A line with a goal on the right and perhaps a pit on the left. Each ends the episode."""

    observation_space = spaces.Box(-10, 10, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, config):
        self.step_reward, self.pit = config["step_reward"], config.get("pit", -99)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place = 0, self.np_random.uniform(-0.5, 0.5)
        return np.float32([self.place]), {}

    def step(self, action):
        self.time += 1
        self.place = max(self.place + 2 * int(action) - 1, -4)
        arrived = bool(self.place > 3)
        terminated = arrived or bool(self.place < self.pit)
        reward = self.step_reward + arrived
        info = {"is_success": arrived}
        return np.float32([self.place]), reward, terminated, self.time >= 30, info


class SwitchedCorridor(gym.Env):
    """Cells that look alike, with reversed actions in one. Only sampling gets through."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.cell = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        move = 2 * int(action) - 1
        self.cell = max(0, self.cell + move * (1 - 2 * (self.cell == 1)))
        return np.float32([0]), -0.1, self.cell == 3, self.time >= 100, {}
