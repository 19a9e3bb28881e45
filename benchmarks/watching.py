"""The wall time of a whole PPO run with `watch` at its defaults, and without.

The two runs have a process each, and take turns by iteration, so that both meet the same speed of
the machine. They have one seed, and so do the same training.
"""

import multiprocessing
import tempfile
import time

import ray
from ray.rllib.algorithms.ppo import PPOConfig

from benchmarks.timing import duration, row
from benchmarks.workloads import CartPoleWithInfos, start_ray
from rllib_tools import episodes_frame, watch

NUM_ITERATIONS = 100
ENVS = {
    "CartPole": "CartPole-v1",
    "HalfCheetah": "HalfCheetah-v5",
    "CartPole with 8 infos, as a class of the user's": CartPoleWithInfos,
}


def phases(env, folder):
    """Yields after the build, each iteration and the stop. Without a folder it is not watched."""
    config = PPOConfig().environment(env).debugging(seed=0)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    config.training(train_batch_size_per_learner=4000, num_epochs=4)
    algorithm = (watch(config, folder) if folder else config).build_algo()
    yield None
    for _ in range(NUM_ITERATIONS):
        yield algorithm.train()["env_runners"].get("episode_return_mean")
    algorithm.stop()
    yield None


def serve(pipe, env, folder):
    start_ray()
    pipe.send("ready")
    steps = phases(env, folder)
    while pipe.recv():
        start = time.perf_counter()
        pipe.send((repr(next(steps)), time.perf_counter() - start))
    ray.shutdown()


def race(env, folder):
    """Returns the seconds of the watched run, and those of the other."""
    context = multiprocessing.get_context("fork")
    pipes, processes, seconds = [], [], [0.0, 0.0]
    for own_folder in (folder, None):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=serve, args=(theirs, env, own_folder)))
        processes[-1].start()
        theirs.close()
        ours.recv()
        pipes.append(ours)
    for turn in range(NUM_ITERATIONS + 2):
        returns = set()
        for side in (0, 1) if turn % 2 else (1, 0):
            pipes[side].send(True)
            mean_return, took = pipes[side].recv()
            returns.add(mean_return)
            seconds[side] += took
        assert len(returns) == 1, f"watch has changed training: {returns}"
    for pipe, process in zip(pipes, processes, strict=True):
        pipe.send(False)
        process.join()
    return seconds


def main():
    row("Env", "With `watch`", "Without", "Ratio", "Evaluated at iterations")
    for name, env in ENVS.items():
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = race(env, folder)
            iterations = ", ".join(map(str, episodes_frame(folder)["iteration"].unique()))
        row(name, duration(ours), duration(theirs), f"{ours / theirs:.3f}x", iterations)
