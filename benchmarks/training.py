"""A whole PPO iteration, with everything of ours and with nothing."""

import time
from functools import partial

import numpy as np
import ray

from benchmarks.timing import interleave, pin, report, share_a_core
from benchmarks.workloads import cartpole, everything, on_runners, start_ray


def ppo(ours):
    config = cartpole(runners=2).evaluation(
        evaluation_interval=1,
        evaluation_duration=2,
        # On more envs RLlib's loop would play less: it stops at the first episodes to finish.
        evaluation_config={"num_envs_per_env_runner": 1},
    )
    return (everything(config) if ours else config).build_algo()


def on_one_core(ours):
    start_ray()
    algorithm = ppo(ours)
    on_runners(algorithm.env_runner_group, pin)
    return algorithm.train, partial(cpu_time, algorithm)


def cpu_time(*algorithms):
    runners = [
        on_runners(algorithm.env_runner_group, time.process_time) for algorithm in algorithms
    ]
    return np.sum(runners) + time.process_time()


def main():
    work, beside = "A PPO iteration with everything on, 2 remote runners", "Nothing of ours"
    makers = {"ours": partial(on_one_core, True), "none": partial(on_one_core, False)}
    times = share_a_core(makers, 8)
    report(work, beside, times["ours"], times["none"], at_most=1.06)

    # CPU time leaves out waiting, as for the disk. Wall time over CPU time shows that.
    start_ray()
    ours, none = ppo(True), ppo(False)
    times = interleave(
        {"ours": ours.train, "none": none.train},
        8,
        lambda: np.array([time.perf_counter(), cpu_time(ours, none)]),
    )
    (wall, cpu), (other_wall, other_cpu) = times["ours"].T, times["none"].T
    report("The same in wall time, in turn", beside, wall, other_wall)
    report("Its wall time for a second of CPU time", beside, wall / cpu, other_wall / other_cpu)
    ray.shutdown()
