"""The time of one action: by `load_policy`, by its ONNX file, and in RLlib's own loop."""

import statistics
import tempfile
import time

import gymnasium
import numpy as np
import onnxruntime
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter

from benchmarks.timing import duration, row
from benchmarks.workloads import start_ray
from rllib_tools import load_policy
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.shipping.exporting import export_onnx

ENV, NUM_STEPS, NUM_ROUNDS = "Pendulum-v1", 200, 15
MODELS = {"Default": {}, "LSTM": {"use_lstm": True, "max_seq_len": 20}}


def episode_by(act):
    """A function that plays one episode in a plain loop."""
    env = gymnasium.make(ENV)

    def play():
        observation, _ = env.reset(seed=0)
        for _ in range(NUM_STEPS):
            observation, *_ = env.step(act(observation))

    return play


def by_onnx(data):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, options)
    state = {e.name: np.zeros((1, e.shape[1]), np.float32) for e in session.get_inputs()[1:]}

    def act(observation):
        action, *later = session.run(None, {"observation": observation[None], **state})
        state.update(zip(state, later, strict=True))
        return action[0]

    return act


def seconds_a_step(ways):
    """The median CPU time of each. They take turns, so that all meet the same speed."""
    times = [[] for _ in ways]
    for _ in range(NUM_ROUNDS):
        for own, play in zip(times, ways, strict=True):
            started = time.thread_time()
            play()
            own.append((time.thread_time() - started) / NUM_STEPS)
    return list(map(statistics.median, times))


def measure(model, folder):
    config = PPOConfig().environment(ENV).rl_module(model_config=model)
    config.env_runners(num_env_runners=0, env_to_module_connector=lambda *_, **__: MeanStdFilter())
    algorithm = config.training(train_batch_size_per_learner=400, num_epochs=1).build_algo()
    algorithm.train()
    algorithm.save_to_path(folder)
    still = np.zeros(1, np.float32)
    of_env, *others = seconds_a_step(
        [
            episode_by(lambda observation: still),
            lambda: algorithm.env_runner.sample(num_episodes=1, explore=False),
            episode_by(load_policy(folder).act),
            episode_by(by_onnx(export_onnx(find_checkpoint(folder), None, None, None).data)),
        ]
    )
    algorithm.stop()
    return [each - of_env for each in others]


def main():
    start_ray()
    row("Module", "RLlib's loop", "`load_policy`", "ONNX")
    for name, model in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            row(name, *map(duration, measure(model, folder)))
