"""Stops at the first truncation, and keeps episode durations and the total loss on the way.

Run: python -m examples.stop_at_truncation
"""

import pandas as pd
from ray.rllib.algorithms.ppo import PPOConfig

from examples.rover import Rover
from rllib_tools import Hooks, LogEpisodeStats, StopOnEpisode


class TotalLoss(Hooks):
    def on_update_end(self, event):
        event.log("total_loss", sum(event.losses.values()))


config = (
    PPOConfig()
    .environment(Rover)
    .env_runners(num_env_runners=0)
    .training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=2)
    .callbacks([StopOnEpisode.options(when="truncated"), LogEpisodeStats])
)

algorithm = TotalLoss.attach(config).build_algo()
for _ in range(100):
    result = algorithm.train()
    print(f"total loss {result['hooks']['total_loss']:.3f}")
    if result["done"]:
        print("Stopped:", result["stop_reason"])
        break
algorithm.stop()

print(pd.read_csv(f"{algorithm.logdir}/episode_log.csv")[["length", "seconds", "ending"]])
