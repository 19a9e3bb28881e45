"""`rllib-tools evaluate` beside RLlib's own way, each in a new process, in wall time."""

import tempfile
import time

import ray
from ray.rllib.algorithms.ppo import PPOConfig

from benchmarks.commands import python
from benchmarks.timing import interleave, report
from benchmarks.workloads import start_ray
from rllib_tools import episodes_frame

RLLIB = """
import sys
from ray.rllib.algorithms.algorithm import Algorithm
algorithm = Algorithm.from_checkpoint(sys.argv[1])
assert algorithm.evaluate()["env_runners"]["num_episodes"] == 100
algorithm.stop()
"""


def save_checkpoint(folder):
    """With RLlib's default of two training runners, which `from_checkpoint` starts again."""
    start_ray()
    config = PPOConfig().environment("CartPole-v1").debugging(seed=0)
    config.evaluation(
        evaluation_interval=10**6, evaluation_duration=100, evaluation_config={"explore": False}
    )
    algorithm = config.build_algo()
    for _ in range(3):
        algorithm.train()
    algorithm.save_to_path(folder)
    algorithm.stop()
    ray.shutdown()


def main():
    with tempfile.TemporaryDirectory() as checkpoint, tempfile.TemporaryDirectory() as output:
        save_checkpoint(checkpoint)
        works = {
            "ours": python("-m", "rllib_tools", "evaluate", checkpoint, "-o", output),
            "theirs": python("-c", RLLIB, checkpoint),
        }
        times = interleave(works, 3, time.perf_counter)
        length = episodes_frame(output)["length"].mean()
    work = f"`evaluate`, 100 CartPole episodes of {length:.0f} steps on average"
    report(work, "`from_checkpoint` and `evaluate()`", times["ours"], times["theirs"], faster=3)
