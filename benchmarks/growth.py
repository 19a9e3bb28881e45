"""Each cost at its usual size and at ten times that."""

import pickle
import tempfile
import time
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import ray
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from benchmarks.timing import duration, interleave, row
from benchmarks.workloads import Frames, cartpole, everything, on_runners, start_ray
from rllib_tools import RecordEvaluation, read_episodes


class Sized(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config):
        self.length, self.info = config["steps"], {f"key{k}": k / 7 for k in range(config["keys"])}

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(4, np.float32), self.info

    def step(self, action):
        self.steps += 1
        return np.zeros(4, np.float32), 1.0, self.steps == self.length, False, self.info


def tiny(config):
    config.training(train_batch_size_per_learner=64, minibatch_size=64, num_epochs=1, lr=0.0)
    return config.rl_module(model_config={"fcnet_hiddens": [8]})


def compare(what, usual, tenfold, show):
    row(what, show(usual), show(tenfold), f"{np.median(np.divide(tenfold, usual)):.2f}x")


def megabytes(size):
    return f"{size / 1e6:.{3 + (size > 999e6)}g} MB" if size > 1e6 else f"{size / 1e3:.3g} kB"


def one_step_fragments(steps):
    config = everything(cartpole(1)).environment(Sized, env_config={"steps": steps, "keys": 8})
    runner = SingleAgentEnvRunner(config=tiny(config))

    def work():
        for _ in range(steps + 1):
            runner.sample(num_timesteps=1)
            runner.get_metrics()

    return work


def evaluated_and_read(keys=20, episodes=16, steps=50):
    config = everything(tiny(cartpole(8)), evaluation_interval=1, evaluation_duration=episodes)
    algorithm = config.environment(Sized, env_config={"steps": steps, "keys": keys}).build_algo()

    def work():
        algorithm.evaluate()
        (path,) = Path(algorithm.logdir, "episodes").iterdir()
        assert len(list(read_episodes(path))) == episodes
        path.unlink()

    return work


def linear_time():
    for what, usual, tenfold in (
        (
            "Time for an episode of 200 steps, in fragments of one",
            one_step_fragments(200),
            one_step_fragments(2000),
        ),
        (
            "Time to evaluate, write and read, with 20 info keys",
            evaluated_and_read(),
            evaluated_and_read(keys=200),
        ),
        ("The same for 16 episodes", evaluated_and_read(), evaluated_and_read(episodes=160)),
        ("The same for episodes of 50 steps", evaluated_and_read(), evaluated_and_read(steps=500)),
    ):
        times = interleave({"usual": usual, "tenfold": tenfold}, 5)
        compare(what, times["usual"], times["tenfold"], duration)


def resident():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) * 1024


def flat_sizes():
    algorithm = everything(
        tiny(cartpole(4, 1)), evaluation_interval=5, evaluation_duration=2
    ).build_algo()
    sizes = []
    for count in (50, 450):
        for _ in range(count):
            result = algorithm.train()
        del result["config"]
        with tempfile.TemporaryDirectory() as folder:
            algorithm.save_to_path(folder)
            checkpoint = sum(path.stat().st_size for path in Path(folder).rglob("*.pkl"))
        (runner,) = on_runners(algorithm.env_runner_group, resident)
        sizes.append((runner, resident(), checkpoint, len(pickle.dumps(result))))
    algorithm.stop()
    names = ("A runner's memory", "The Algorithm's memory", "A checkpoint", "A result")
    for name, usual, tenfold in zip(names, *sizes, strict=True):
        compare(f"{name} after 50 iterations", usual, tenfold, megabytes)


class Corner(SingleAgentObservationPreprocessor):
    """Gives the module four numbers of each frame, so that the network's size plays no part."""

    def recompute_output_observation_space(self, input_observation_space, input_action_space):
        return Sized.observation_space

    def preprocess(self, observation, episode):
        return observation[0, 0].astype(np.float32) / 255


def pixel_evaluator(episodes, runners=0, **options):
    config = cartpole(4).environment(Frames)
    config.env_runners(env_to_module_connector=lambda env, spaces, device: Corner())
    config.evaluation(
        evaluation_interval=1,
        evaluation_duration=episodes,
        evaluation_num_env_runners=runners,
        custom_evaluation_function=RecordEvaluation(**options),
    )
    return config.build_algo()


def evaluation_peak(episodes):
    algorithm = pixel_evaluator(episodes)
    tracemalloc.start()
    algorithm.evaluate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def who_works():
    """CPU time for one pixel episode of an evaluation on a remote runner."""
    print()
    row("`compression`", "The runner", "The Algorithm's process")
    for compression in (None, "gzip"):
        algorithm = pixel_evaluator(100, runners=1, compression=compression)
        clocks = []
        for _ in range(2):
            algorithm.evaluate()
            (runner,) = on_runners(algorithm.eval_env_runner_group, time.process_time)
            clocks.append((runner, time.process_time()))
        algorithm.stop()
        row(f"`{compression}`", *map(duration, np.diff(clocks, axis=0)[0] / 100))


def message(config, index):
    runner = SingleAgentEnvRunner(config=config, worker_index=index)
    runner.sample(num_timesteps=2000)
    return ray.cloudpickle.dumps(runner.get_metrics())


def receiver(config, runners):
    """What the Algorithm's process does with runners' metrics, from unpickling to the disk."""
    algorithm = tiny(config).build_algo()
    result = algorithm.train()
    # Runners past the fourth are alike: `LogPerEnv` stops at 64 sub-envs.
    kinds = [message(config, index) for index in range(1, 6)]
    messages = (kinds + kinds[-1:] * runners)[:runners]

    def work():
        algorithm.metrics.aggregate(list(map(pickle.loads, messages)), key="env_runners")
        algorithm.metrics.compile()
        algorithm.log_result(result)

    return work, sum(map(len, messages))


def cost_of_runners():
    print()
    row("Runners", "Everything on", "Nothing of ours")
    for runners in (4, 26, 256):
        made = {
            "ours": receiver(everything(cartpole()), runners),
            "none": receiver(cartpole(), runners),
        }
        times = interleave({name: work for name, (work, _) in made.items()}, 9)
        row(runners, *(f"{duration(times[name])}, {megabytes(made[name][1])}" for name in made))


def main():
    start_ray()
    flat_sizes()
    linear_time()
    compare(
        "Peak allocations while evaluating 20 pixel episodes",
        evaluation_peak(20),
        evaluation_peak(200),
        megabytes,
    )
    who_works()
    cost_of_runners()
    ray.shutdown()
