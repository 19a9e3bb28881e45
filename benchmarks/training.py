"""A whole PPO iteration, with everything of ours and with nothing."""

import time
from functools import partial

import ray

from benchmarks.timing import interleave, pin, report, share_a_core
from benchmarks.workloads import cartpole, everything, start_ray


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
    on_runners = partial(algorithm.env_runner_group.foreach_env_runner, local_env_runner=False)
    on_runners(lambda _: pin())
    return (
        algorithm.train,
        lambda: sum(on_runners(lambda _: time.process_time())) + time.process_time(),
    )


def main():
    work, beside = "A PPO iteration with everything on, 2 remote runners", "Nothing of ours"
    times = share_a_core(
        {"ours": partial(on_one_core, True), "none": partial(on_one_core, False)}, 8
    )
    report(work, beside, times["ours"], times["none"], at_most=1.05)
    start_ray()
    times = interleave({"ours": ppo(True).train, "none": ppo(False).train}, 10, time.perf_counter)
    report("The same in wall time, in turn", beside, times["ours"], times["none"], at_most=1.05)
    ray.shutdown()
