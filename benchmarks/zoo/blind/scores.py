"""Measures of how well a run does its true task. Each takes (algorithm, results)."""

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces.space_utils import unsquash_action


def training_return(algorithm, results):
    """The mean return of the training episodes, as the last two iterations report it."""
    returns = [result.get("env_runners", {}).get("episode_return_mean") for result in results]
    return float(np.mean([value for value in returns if value is not None][-2:]))


def greedy_action(module, observation, space):
    """The module's best action, mapped to the bounds of a Box as RLlib does."""
    output = module.forward_inference({Columns.OBS: torch.tensor(observation[None])})
    if Columns.ACTIONS in output:
        return int(output[Columns.ACTIONS])
    inputs = output[Columns.ACTION_DIST_INPUTS][0].numpy()
    if isinstance(space, Box):
        return unsquash_action(inputs[: space.shape[0]], space)
    return int(inputs.argmax())


def played_on(make_env, episodes=20):
    """The mean return of the greedy policy on the true env, without connectors."""

    def score(algorithm, results):
        module, env, total = algorithm.get_module(), make_env(), 0.0
        for episode in range(episodes):
            observation, _ = env.reset(seed=10_000 + episode)
            done = False
            while not done:
                action = greedy_action(module, observation, env.action_space)
                observation, reward, terminated, truncated, _ = env.step(action)
                total += reward
                done = terminated or truncated
        return float(total / episodes)

    return score
