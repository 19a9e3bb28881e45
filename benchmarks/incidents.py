"""What `RecordIncidents` lets through when an env always fails, and what a runner holds."""

import logging
import pickle

import gymnasium as gym
import ray
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from benchmarks.growth import megabytes, resident
from benchmarks.timing import row
from benchmarks.workloads import Frames, atari, start_ray
from rllib_tools import RecordIncidents
from rllib_tools.capture.inbox import RemoteInbox
from rllib_tools.capture.tap import Tap


class Failing(Frames):
    def step(self, action):
        if self.steps > 20:
            raise RuntimeError("the simulator has failed")
        return super().step(action)


class Metered(RemoteInbox):
    """Adds up the bytes that go to the real actor."""

    num_bytes = 0

    def _call(self, method, *args):
        self.num_bytes += len(pickle.dumps(args))
        return super()._call(method, *args)


def flood(num_runners):
    """One process plays the runners in turn. Each dies of its first episode."""
    inbox = Metered(3)
    inbox.open({"train": 1}, {})
    config = atari().environment(Failing).env_runners(num_envs_per_env_runner=1)
    for index in range(1, num_runners + 1):
        runner = SingleAgentEnvRunner(config=config.callbacks(RecordIncidents), worker_index=index)
        Tap.notify(runner, "RecordIncidents()#0", inbox)
        try:
            runner.sample(num_timesteps=100)
        except RuntimeError:
            runner.stop()
    contents = inbox.take()
    inbox.close()
    received = megabytes(len(pickle.dumps(contents)))
    row(
        num_runners,
        contents.counts.total(),
        len(contents.incidents),
        megabytes(inbox.num_bytes),
        received,
    )


class EndlessFrames(gym.Wrapper):
    def __init__(self, config=None):
        super().__init__(Frames())

    def step(self, action):
        observation, reward, _, _, info = self.env.step(action)
        return observation, reward, False, False, info


def memory():
    config = atari().environment(EndlessFrames).callbacks(RecordIncidents)
    runner = SingleAgentEnvRunner(config=config)
    sizes = []
    for count in (20, 180):
        for _ in range(count):
            runner.sample(num_timesteps=400)
            runner.get_metrics()
            runner._ongoing_episodes_for_metrics.clear()  # RLlib keeps an episode until it ends
        sizes.append(megabytes(resident()))
    row(
        "A runner's memory with 4 endless episodes of frames, after 2,000 and 20,000 steps each",
        *sizes,
    )


def main():
    logging.disable(logging.ERROR)
    start_ray()
    row("Runners", "Counted", "Kept", "Sent to the actor", "Sent to the Algorithm's process")
    for num_runners in (4, 256):
        flood(num_runners)
    memory()
    ray.shutdown()
