"""Two info keys, with a curve for each sub-env. Run: python -m examples.infos_per_env"""

from pathlib import Path

from ray.rllib.algorithms.ppo import PPOConfig

from examples.rover import Rover
from rllib_tools import LogPerEnv

config = (
    PPOConfig()
    .environment(Rover)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=4)
    .training(train_batch_size_per_learner=1024, num_epochs=4)
    .callbacks(LogPerEnv.options(keys=["info/distance", "info/battery/level"], every_steps=10))
)

algorithm = config.build_algo()
for _ in range(3):
    algorithm.train()
algorithm.stop()

print(f"tensorboard --logdir {algorithm.logdir} shows these runs:")
for run in sorted(Path(algorithm.logdir, "per_env").iterdir()):
    print(run.name)
