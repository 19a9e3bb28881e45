"""Clones a policy from its best recorded episodes. Run: python -m examples.clone_best_episodes"""

import subprocess
import sys

from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.ppo import PPOConfig

from examples.rover import Rover
from rllib_tools import RecordEvaluation

teacher = (
    PPOConfig()
    .environment(Rover)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    .training(lr=6e-4, train_batch_size_per_learner=2048, minibatch_size=256, num_epochs=8)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
    .evaluation(evaluation_duration=200, custom_evaluation_function=RecordEvaluation(seed="fresh"))
    .debugging(seed=1)
    .build_algo()
)
for _ in range(12):
    teacher.train()
teacher.evaluate()
teacher.stop()

dataset = f"{teacher.logdir}/dataset"
export = ["export", teacher.logdir, "--to", "rllib", "--best", "-n", "150", "-o", dataset]
subprocess.run([sys.executable, "-m", "rllib_tools", *export], check=True)

student = (
    BCConfig()
    .environment(Rover)
    .offline_data(
        input_=[dataset],
        dataset_num_iters_per_learner=300,
        # The data is small, so it is prepared once, by one worker.
        materialize_mapped_data=True,
        map_batches_kwargs={"concurrency": 1, "num_cpus": 1},
    )
    .training(lr=3e-3, train_batch_size_per_learner=512)
    .evaluation(
        evaluation_interval=1,
        evaluation_duration=20,
        evaluation_config={"explore": False},
        custom_evaluation_function=RecordEvaluation(),
    )
    .build_algo()
)
clone = student.train()["evaluation"]["env_runners"]["episode_return_mean"]
student.stop()

env, total = Rover(), 0.0
for seed in range(1_000_000, 1_000_020):
    env.reset(seed=seed)
    env.action_space.seed(seed)
    over = False
    while not over:
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        total, over = total + reward, terminated or truncated
print(f"random policy: {total / 20:.1f}, clone: {clone:.1f}")
