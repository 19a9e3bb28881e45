"""Runs for `check` that need no training: real envs, played by scripts, and stored results."""

import json
import shutil
import uuid
from pathlib import Path

import gymnasium as gym
import numpy as np

from rllib_tools import Episode, check
from rllib_tools.episodes.codec.record import encode
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.spaces import describe_space

# Of real runs of the zoo, less their timers. Each result lacks its copy of the config.
RESULTS = Path(__file__).parent.parent / "data/results"


def found(path, name=None, **options):
    """The findings of one check, or of all."""
    return [each for each in check(path, **options).findings if name in (None, each.check)]


def levels(path):
    return [(each.check, each.level) for each in found(path)]


def reasons(path):
    return {each.check: each.reason for each in check(path).not_checked}


def trial(name, folder, **settings):
    """Copies a stored trial, with these settings changed."""
    shutil.copytree(RESULTS / name, folder, dirs_exist_ok=True)
    parameters = json.loads((folder / "params.json").read_text())
    (folder / "params.json").write_text(json.dumps(parameters | settings))
    return folder


def rows_of(folder):
    return [json.loads(line) for line in (folder / "result.json").read_text().splitlines()]


def write_rows(folder, rows):
    (folder / "result.json").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return folder


def balance(observation):
    return int(observation[:4] @ [0.1, 0.3, 3, 1] > 0)


def cartpole(limit=40):
    return gym.make("CartPole-v1", max_episode_steps=limit)


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=40)


def damp(observation):
    return np.float32([-0.1 * observation[2]])


def play(env, policy, seed):
    """The steps of one episode, as the arguments of `Episode`."""
    observation, info = env.reset(seed=seed)
    steps = {"observations": [observation], "infos": [info], "actions": [], "rewards": []}
    terminated = truncated = False
    while not (terminated or truncated):
        action = policy(observation)
        observation, reward, terminated, truncated, info = env.step(action)
        for name, value in zip(steps, (observation, info, action, reward), strict=True):
            steps[name].append(value)
    spaces = {"observation": env.observation_space, "action": env.action_space}
    described = {name: describe_space(space) for name, space in spaces.items()}
    return {**steps, "terminated": terminated, "truncated": truncated, "spaces": described}


def store(folder, played, iteration=5, **settings):
    """Writes episodes as one evaluation of a run that has these settings."""
    (folder / "episodes").mkdir(parents=True, exist_ok=True)
    (folder / "params").mkdir(exist_ok=True)
    (folder / "params/params-a.json").write_text(json.dumps({"gamma": 0.99, **settings}))
    shared = {"run_id": "run-a", "params_digest": "params-a", "evaluation_id": uuid.uuid4().hex}
    shared |= {"iteration": iteration, "explore": False}
    with (folder / f"episodes/iter_{iteration:06}.jsonl").open("wb") as file:
        for seed, steps in enumerate(played):
            own = {"seed": seed, "index": seed, "episode_id": uuid.uuid4().hex}
            file.writelines(encode(Episode(**shared | own | steps), Encoder()))
    return folder


def evaluate(folder, env, policy=balance, iteration=5, count=8, **settings):
    return store(folder, [play(env, policy, seed) for seed in range(count)], iteration, **settings)
