"""Awkward envs that keep their own log, against which tests check what we show and store."""

import copy
import ctypes
import enum
import os
import pickle
import threading
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class EnvLog:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def episodes(self, mode=None):
        """The finished episodes, in the order in which they finished."""
        found = [pickle.loads(path.read_bytes()) for path in self.folder.glob("*.pkl")]
        return sorted((e for e in found if mode in (None, e.mode)), key=lambda e: e.finished)

    def take(self, mode=None):
        found = self.episodes(mode)
        for episode in found:
            (self.folder / f"{episode.uid}.pkl").unlink()
        return found


class Diary:
    """Logs all that passes through `reset` and `step`. Subclasses write `begin` and `advance`."""

    def __init__(self, config=None):
        super().__init__()
        self.config = config or {}
        self.worker = getattr(config, "worker_index", 0)
        self.name = uuid.uuid4().hex

    def reset(self, *, seed=None, options=None):
        # RLlib gives the sub-envs of neighbouring runners the same training seeds.
        training = seed is not None and self.config.get("mode", "train") == "train"
        super().reset(seed=seed + 1000 * self.worker if training else seed)
        self.t = 0
        observation, info = self.begin()
        self.diary = SimpleNamespace(
            uid=uuid.uuid4().hex,
            env=self.name,
            seed=seed,
            worker=self.worker,
            mode=self.config.get("mode", "train"),
            observations=[],
            infos=[],
            actions=[],
            rewards=[],
        )
        self._note(observations=observation, infos=info)
        return observation, info

    def step(self, action):
        self.t += 1
        self._note(actions=action)
        observation, reward, terminated, truncated, info = result = self.advance(action)
        self._note(observations=observation, rewards=reward, infos=info)
        if isinstance(terminated, dict):
            terminated, truncated = terminated["__all__"], truncated["__all__"]
        if terminated or truncated:
            self.write_diary(terminated, truncated)
        return result

    def write_diary(self, terminated=False, truncated=False):
        if "log" in self.config:
            diary = self.diary
            diary.terminated, diary.truncated = terminated, truncated
            diary.finished, diary.length = time.time(), self.t
            diary.total = sum(sum(r.values()) if isinstance(r, dict) else r for r in diary.rewards)
            path = Path(self.config["log"], f"{diary.uid}.tmp")
            path.write_bytes(pickle.dumps(diary))
            path.rename(path.with_suffix(".pkl"))

    def _note(self, **values):
        for name, value in values.items():
            if "log" in self.config:
                getattr(self.diary, name).append(copy.deepcopy(value))


class Walk(Diary, gym.Env):
    """Length and rewards follow from the seed and the actions. It reuses its array and its dict."""

    observation_space = spaces.Box(-1000, 1000, (2,), np.float32)
    action_space = spaces.Discrete(2)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, config=None):
        super().__init__(config)
        self.array, self.info = np.zeros(2, np.float32), {}

    def begin(self):
        self.limit = int(self.np_random.choice(self.config.get("lengths", range(3, 15))))
        self.luck = float(np.float32(self.np_random.random()))
        self.fails = self.np_random.random() < 0.5
        return self._look(0)

    def advance(self, action):
        observation, info = self._look(action)
        over = self.t >= self.limit
        if over:
            info.update(score=7, is_success=not self.fails)
        return (
            observation,
            self.luck + int(action),
            over and not self.fails,
            over and self.fails,
            info,
        )

    def _look(self, action):
        self.array[:] = self.np_random.normal(size=2)
        self.info.clear()
        phase = "early" if self.t < 2 else "late"
        self.info.update(x=self.t, luck=self.luck, phase=phase, _debug=-self.t)
        self.info.update(cost=0.75 if action else 0, mode=self.config.get("mode", "train"))
        return self.array, self.info

    def render(self):
        return np.full((16, 16, 3), self.t * 10, np.uint8)


class Script(Diary, gym.Env):
    """Plays `infos`, the reset's first, with `rewards` and the last step's `flags`."""

    observation_space = spaces.Box(-100, 100, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def begin(self):
        return self._observe(), self.config["infos"][0]

    def advance(self, action):
        infos = self.config["infos"]
        flags = (
            self.config.get("flags", (True, False)) if self.t == len(infos) - 1 else (False, False)
        )
        reward = self.config["rewards"][self.t - 1] if "rewards" in self.config else 1.0
        return self._observe(), reward, *flags, infos[self.t]

    def _observe(self):
        return np.array([self.config.get("observation", self.t % 100)], np.float32)


class Endless(Walk):
    def advance(self, action):
        observation, reward, _, _, info = super().advance(action)
        return observation, reward, False, False, info


class Spaces(Diary, gym.Env):
    """Draws observations from any space."""

    def __init__(self, config):
        super().__init__(config)
        self.observation_space = copy.deepcopy(
            config.get("observation_space", Walk.observation_space)
        )
        self.action_space = copy.deepcopy(config.get("action_space", Walk.action_space))

    def begin(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def advance(self, action):
        if isinstance(action, np.ndarray) and action.flags.writeable:
            action *= 0  # some envs clip or scale in place
        return self.observation_space.sample(), 1.0, self.t == 4, False, {"x": self.t}


class Colour(enum.Enum):
    RED = "red"


class Odd(Script):
    def __init__(self, config=None):
        super().__init__({"infos": [{}] * 4})
        self.with_lock = (config or {}).get("lock", True)

    def advance(self, action):
        info = {
            "f32": np.float32(0.1),
            "flag": np.bool_(True),
            "zero_d": np.array(2.5),
            "square": np.array([[1, 2], [3, 4]]),
            "tensor": torch.tensor([1.5, 2.5], requires_grad=True),
            "none": None,
            "text": "<b>bold</b> | *star*",
            "bytes": b"\xff\x00",
            "enum": Colour.RED,
            "lock": threading.Lock() if self.with_lock else None,
            1: 10,
            "1": 11,
            "a/b": 12,
            "a": {"b": 13},
            "crème brûlée": 14,
            "frame": np.zeros((20, 20, 3), np.uint8),
        }
        return *super().advance(action)[:4], info


class Faulty(Walk):
    """Fails in `how` way at step 2 of the episode with `bad_seed`, the first `times` times."""

    def advance(self, action):
        config = self.config
        if self.t == 2 and "bad_seed" in config and self.diary.seed == config["bad_seed"]:
            marks = Path(config["log"], "faults")
            with marks.open("a") as file:
                file.write("x")
            if marks.stat().st_size <= config["times"]:
                if config["how"] == "die":
                    os._exit(1)
                if config["how"] == "hang":
                    time.sleep(600)
                raise RuntimeError("the simulator crashed")
        return super().advance(action)


class Team(Diary, MultiAgentEnv):
    """Agent 0 plays throughout, 1 leaves after step 2, and 2 joins at step 3. Dicts are reused."""

    def __init__(self, config=None):
        super().__init__(config)
        self.possible_agents = self.agents = [0, 1, 2]
        self.observation_spaces = dict.fromkeys(self.agents, Walk.observation_space)
        self.action_spaces = dict.fromkeys(self.agents, Walk.action_space)
        self.own = {agent: {} for agent in self.agents}

    def begin(self):
        self.limit = int(self.np_random.choice(self.config.get("lengths", range(5, 9))))
        return self._look([0, 1])

    def advance(self, actions):
        present = [0] + [1] * (self.t <= 2) + [2] * (self.t >= 3)
        observations, infos = self._look(present)
        rewards = {agent: float(actions[agent]) + agent + 0.5 for agent in actions}
        terminated = {"__all__": False, **({1: True} if self.t == 2 else {})}
        return observations, rewards, terminated, {"__all__": self.t >= self.limit}, infos

    def _look(self, agents):
        for agent in agents:
            self.own[agent]["cost"] = 10 * agent + self.t
        observations = {a: self.np_random.normal(size=2).astype(np.float32) for a in agents}
        return observations, {**{a: self.own[a] for a in agents}, "__common__": {"wind": self.t}}


class Turns(Diary, MultiAgentEnv):
    """Two agents take turns, and each is rewarded while the other moves."""

    def __init__(self, config=None):
        super().__init__(config)
        self.possible_agents = self.agents = ["white", "black"]
        self.observation_spaces = dict.fromkeys(self.agents, Walk.observation_space)
        self.action_spaces = dict.fromkeys(self.agents, Walk.action_space)

    def begin(self):
        self.limit = int(self.np_random.choice(self.config.get("lengths", range(4, 9))))
        return self._look()

    def advance(self, actions):
        ((mover, action),) = actions.items()
        observations, infos = self._look()
        rewards = {mover: 1.0 + float(action), self.agents[self.t % 2]: -0.25}
        return observations, rewards, {"__all__": self.t >= self.limit}, {"__all__": False}, infos

    def _look(self):
        agent = self.agents[self.t % 2]
        return {agent: self.np_random.normal(size=2).astype(np.float32)}, {agent: {"move": self.t}}


class NativeWalks(gym.vector.VectorEnv):
    """A vector env of its own making, with no list of sub-envs for us to find."""

    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012
    walk = Walk

    def __init__(self, config):
        self.num_envs = config["num_envs"]
        self._walks = gym.vector.SyncVectorEnv([lambda: self.walk(config)] * self.num_envs)
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(self._walks, name))
            setattr(self, f"single_{name}", getattr(self._walks, f"single_{name}"))

    def reset(self, *, seed=None, options=None):
        return self._walks.reset(seed=seed, options=options)

    def step(self, actions):
        return self._walks.step(actions)


class Mishap:
    """In a `share` of episodes, `how` goes wrong at step `at`. A crash is logged as "bad"."""

    def begin(self):
        self.is_bad = self.np_random.random() < self.config.get("share", 0.3)
        if self.is_bad and self.config["how"] == "reset":
            raise KeyError(f"no level {self.np_random.integers(10**6)}")
        return super().begin()

    def advance(self, action):
        observation, reward, *rest = super().advance(action)
        how = self.config["how"]
        if not self.is_bad or self.t != self.config.get("at", 3):
            return observation, reward, *rest
        if how == "die":
            os._exit(1)
        if how == "segfault":
            ctypes.string_at(0)
        if how == "reward":
            reward = dict.fromkeys(reward, -np.inf) if isinstance(reward, dict) else np.inf
        if how == "observation":
            (next(iter(observation.values())) if isinstance(observation, dict) else observation)[
                1
            ] = np.nan
        if how == "raise":
            self.diary.mode = "bad"
            self.write_diary()
            raise ZeroDivisionError(f"the gear broke, {self.np_random.integers(10**6)}")
        self.diary.is_bad = True
        return observation, reward, *rest


class BrittleWalk(Mishap, Walk):
    pass


class BrittleTeam(Mishap, Team):
    pass


class NativeBrittleWalks(NativeWalks):
    walk = BrittleWalk
