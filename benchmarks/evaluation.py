"""`RecordEvaluation` beside RLlib's own loop."""

from functools import partial

from benchmarks.timing import report, share_a_core
from benchmarks.workloads import cartpole, start_ray
from rllib_tools import RecordEvaluation


def evaluator(function, envs):
    start_ray()
    config = cartpole(envs).evaluation(
        evaluation_interval=1, evaluation_duration=64, custom_evaluation_function=function
    )
    algorithm = config.build_algo()
    return lambda: int(algorithm.evaluate()["env_runners"]["num_env_steps_sampled"])


def main():
    for work, envs, target in (
        ("A step of `RecordEvaluation` on 1 env", 1, {"at_most": 1.05}),
        ("The same on 16 envs, 64 episodes", 16, {"faster": 4}),
    ):
        ours, theirs = partial(evaluator, RecordEvaluation(), envs), partial(evaluator, None, 1)
        times = share_a_core({"ours": ours, "theirs": theirs}, 8, repeats=3)
        beside = "RLlib's loop on 1 env, writing nothing"
        report(work, beside, times["ours"], times["theirs"], **target)
    for envs, name in ((1, "1 env"), (16, "16 envs")):
        makers = {
            on: partial(evaluator, RecordEvaluation(policy_outputs=on), envs)
            for on in (True, False)
        }
        times = share_a_core(makers, 8, repeats=2)
        work = f"A step with `policy_outputs=True` on {name}"
        report(work, "Without", times[True], times[False], at_most=1.15)
