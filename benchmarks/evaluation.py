"""`RecordEvaluation` beside RLlib's own loop."""

import ray

from benchmarks.timing import interleave, report
from benchmarks.workloads import cartpole
from rllib_tools import RecordEvaluation


def evaluator(function, envs, episodes):
    config = cartpole(envs).evaluation(
        evaluation_interval=1, evaluation_duration=episodes, custom_evaluation_function=function
    )
    algorithm = config.build_algo()
    return lambda: int(algorithm.evaluate()["env_runners"]["num_env_steps_sampled"])


def main():
    ray.init(num_cpus=2, include_dashboard=False, log_to_driver=False)
    works = {
        "one": evaluator(RecordEvaluation(), 1, 64),
        "sixteen": evaluator(RecordEvaluation(), 16, 64),
        "theirs": evaluator(None, 1, 64),
    }
    times = interleave(works, 15)
    beside = "RLlib's loop on 1 env, writing nothing"
    report(
        "A step of `RecordEvaluation` on 1 env", beside, times["one"], times["theirs"], at_most=1.05
    )
    report("The same on 16 envs, 64 episodes", beside, times["sixteen"], times["theirs"], faster=4)
    ray.shutdown()
