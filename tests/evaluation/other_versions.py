"""Saves the checkpoints in tests/data/other_versions. It needs only Ray and torch.

Run it with another Python or Ray: python -m tests.evaluation.other_versions
Each checkpoint gets returns.json, with what that version's own modules and filter scored.
"""

import json
import sys
from pathlib import Path

import gymnasium as gym
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole

from tests.evaluation.policies import Sensors

FOLDER = Path(__file__).parent.parent / "data/other_versions"
SEEDS = range(1_000_000, 1_000_005)


def normalise(env, spaces, device):
    return MeanStdFilter()


def tiny(config):
    config.env_runners(num_env_runners=0).rl_module(model_config={"fcnet_hiddens": [4]})
    return config.training(train_batch_size_per_learner=500, lr=0.01).debugging(seed=0)


def greedy_returns(algorithm):
    (running,) = algorithm.env_runner._env_to_module.connectors[0]._filters.values()
    env, returns = gym.make("CartPole-v1"), []
    for seed in SEEDS:
        (observation, _), total, is_over = env.reset(seed=seed), 0.0, False
        while not is_over:
            seen = torch.tensor(running(observation, update=False), dtype=torch.float32)
            logits = algorithm.get_module().forward_inference({"obs": seen[None]})
            action = int(logits["action_dist_inputs"].argmax())
            observation, reward, terminated, truncated, _ = env.step(action)
            total, is_over = total + reward, terminated or truncated
        returns.append(total)
    return returns


def save_all(folder):
    # A lambda that no runner calls.
    config = tiny(PPOConfig()).callbacks(on_train_result=lambda result, **_: result.get("done"))
    config.environment("CartPole-v1").env_runners(env_to_module_connector=normalise)
    algorithm = config.build_algo()
    result = algorithm.train()
    algorithm.save_to_path(folder / "cartpole")
    scores = {
        "greedy": greedy_returns(algorithm),
        "training": float(result["env_runners"]["episode_return_mean"]),
    }
    (folder / "cartpole/returns.json").write_text(json.dumps(scores))
    if sys.version_info[:2] != (3, 11):
        # RLlib makes the second env's class in a function, so it is pickled by value too.
        for name, env in (("lambda", Sensors), ("class", MultiAgentCartPole)):
            config = tiny(PPOConfig()).environment(env)
            config.multi_agent(policies={"p"}, policy_mapping_fn=lambda agent, episode, **_: "p")
            config.build_algo().save_to_path(folder / name)


if __name__ == "__main__":
    # By the module's own name, which is how the checkpoint is to hold `normalise`.
    from tests.evaluation import other_versions

    python = "{}.{}".format(*sys.version_info)
    other_versions.save_all(FOLDER / f"python_{python}_ray_{ray.__version__}")
