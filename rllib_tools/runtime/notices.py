"""What features tell their listeners: the way back of `capture/messages.py`."""

import functools
from collections.abc import Iterable
from typing import cast

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.compat.types import Runner


class Notices:
    """Sends notices from the Algorithm's process to the listeners on its env runners.

    A runner takes calls in order, so it has a notice before it next samples.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm = algorithm
        self._standing: dict[str, object] = {}

    def post(self, channel: str, notice: object) -> None:
        """Sends a notice if it is new, and keeps it for runners that start later."""
        if channel not in self._standing or self._standing[channel] != notice:
            self._standing[channel] = notice
            self.send(channel, notice)

    def send(self, channel: str, notice: object, wait: float = 0) -> None:
        """Tells the runners that are there now, and waits up to `wait` seconds for them."""
        calls = []
        for group in (self._algorithm.env_runner_group, self._algorithm.eval_env_runner_group):
            if group is not None:
                if group.local_env_runner is not None:
                    Tap.notify(cast(Runner, group.local_env_runner), channel, notice)
                calls += _send(group, group.healthy_worker_ids(), channel, notice)
        if wait and calls:
            ray.wait(calls, num_returns=len(calls), timeout=wait)

    def repeat(self, channel: str, group: EnvRunnerGroup, indices: Iterable[int]) -> None:
        """Sends a channel's standing notice to runners that were restarted."""
        if channel in self._standing:
            _send(group, indices, channel, self._standing[channel])

    def brief(self, runner: Runner) -> None:
        """Gives all standing notices to a runner in this process that belongs to no group."""
        for channel, notice in self._standing.items():
            Tap.notify(runner, channel, notice)


def _send(
    group: EnvRunnerGroup, indices: Iterable[int], channel: str, notice: object
) -> "list[ray.ObjectRef[object]]":
    notify = functools.partial(Tap.notify, channel=channel, notice=notice)
    return [private.remote_runner(group, index).apply.remote(notify) for index in indices]
