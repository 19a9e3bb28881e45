"""Trains CartPole to a threshold, then loads the best checkpoint.

Run: python -m examples.best_cartpole
"""

import json
from pathlib import Path

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig

from rllib_tools import LogResults, RecordEvaluation, SaveBestCheckpoint, StopOnThreshold

config = (
    PPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    .training(lr=3e-4, train_batch_size_per_learner=2048, num_epochs=6)
    .callbacks([StopOnThreshold.options(threshold=200), SaveBestCheckpoint, LogResults])
    .evaluation(
        evaluation_interval=1,
        evaluation_config={"explore": False},
        custom_evaluation_function=RecordEvaluation(),
    )
)

algorithm = config.build_algo()
for _ in range(50):
    if algorithm.train()["done"]:
        break
algorithm.stop()

best = json.loads(Path(algorithm.logdir, "best", "best.json").read_text())
restored = Algorithm.from_checkpoint(best["path"])
again = restored.evaluate()["env_runners"]["episode_return_mean"]
restored.stop()
print(f"best: {best['value']} at iteration {best['iteration']}; evaluated again: {again}")
