"""Plays an evaluation on remote runners, and outlasts those that die or hang."""

import math
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_tools.capture.listener import Assignment
from rllib_tools.compat import private
from rllib_tools.compat.types import Result, Runner
from rllib_tools.evaluation.policy.policy_state import PolicyState
from rllib_tools.evaluation.pools import on_runner
from rllib_tools.evaluation.pools.batch import EvaluationSpec, PlayedEpisodes, Ready
from rllib_tools.evaluation.pools.runner_pool import RunnerPool
from rllib_tools.support.log import logger

T = TypeVar("T")
Call: TypeAlias = "ray.ObjectRef[object]"


@dataclass
class _Remote:
    """A remote runner's part in an evaluation."""

    index: int
    ready: Ready
    size: int  # how many episodes it gets at once
    own: deque[Assignment] = field(default_factory=deque)  # its share that has not been sent
    sent: list[Assignment] = field(default_factory=list)  # it has been playing these `since` then
    since: float = 0.0


class RemotePool(RunnerPool):
    """A group's remote runners. `restore` returns those that have come back into service."""

    def __init__(
        self,
        group: EnvRunnerGroup,
        config: AlgorithmConfig,
        restore: Callable[[], list[int]],
        spec: EvaluationSpec,
        policy: PolicyState,
    ) -> None:
        super().__init__(spec)
        self._group = group
        self._config = config
        self._restore = restore
        # No runner waits for another's batch. With `exits_when_hung`, a batch may take any time.
        timeout = None if spec.exits_when_hung else config.evaluation_sample_timeout_s
        self._timeout: float = timeout or math.inf
        self._remotes: dict[int, _Remote] = {}
        self._policy = ray.put(policy)  # once, however many runners there are
        self._prepare(self._group.healthy_worker_ids())

    def play(self, assignments: list[Assignment]) -> Iterator[PlayedEpisodes]:
        unassigned = list(assignments)
        running: dict[Call, _Remote] = {}
        while unassigned or running or self._replays or any(r.own for r in self._remotes.values()):
            if not self._remotes and not self._revive():
                return
            # A fixed split, so that a seeded run is repeatable with exploration too.
            for offset, remote in enumerate(self._remotes.values()):
                remote.own.extend(unassigned[offset :: len(self._remotes)])
            unassigned = []
            running |= self._send_to_idle()
            ref = min(running, key=lambda each: running[each].since)
            timeout = _time_left(running[ref].since + self._timeout)
            done, _ = ray.wait(list(running), timeout=timeout)
            ref = done[0] if done else ref
            remote = running.pop(ref)
            sent, remote.sent = remote.sent, []
            batch = self._answer(remote.index, ref, bool(done))
            if batch is None:
                unassigned += remote.own
                lost = PlayedEpisodes(problem=f"runner {remote.index} was lost")
                self._settle(sent, lost, deque())
                continue
            self._settle(sent, batch, remote.own)
            # The timeout is for a batch, so slow episodes are sent one to a sub-env.
            quick = time.monotonic() - remote.since < self._timeout / 16
            remote.size = remote.ready.max_batch if quick else remote.ready.num_envs
            yield batch

    def finish(self) -> list[Result]:
        return list(self._ask(list(self._remotes), on_runner.finish).values())

    def _send_to_idle(self) -> dict[Call, _Remote]:
        calls = {}
        for remote in self._remotes.values():
            if remote.sent:
                continue
            remote.sent, remote.since = self._next(remote.own, remote.size), time.monotonic()
            if remote.sent:
                calls[self._call(remote.index, on_runner.play, self._spec, remote.sent)] = remote
        return calls

    def _prepare(self, indices: list[int]) -> None:
        for index, ready in self._ask(indices, on_runner.prepare, self._spec, self._policy).items():
            self._remotes[index] = _Remote(index, ready, ready.num_envs)
            self.refusal = self.refusal or ready.refusal

    def _revive(self) -> bool:
        config = self._config
        deadline = time.monotonic() + config.env_runner_health_probe_timeout_s
        while (
            config.restart_failed_env_runners and not self._remotes and time.monotonic() < deadline
        ):
            restored = self._restore()
            if restored:
                self._prepare(restored)
            else:
                time.sleep(0.2)
        return bool(self._remotes)

    def _ask(self, indices: list[int], function: Callable[..., T], *args: object) -> dict[int, T]:
        """Calls runners at once, and returns the answers of those that are still with us."""
        if not indices:
            return {}
        calls = {index: self._call(index, function, *args) for index in indices}
        # A runner may still be starting, which is no part of the time to sample.
        patience = max(self._timeout, self._config.env_runner_health_probe_timeout_s)
        timeout = _time_left(time.monotonic() + patience)
        done, _ = ray.wait(list(calls.values()), num_returns=len(calls), timeout=timeout)
        answers = {index: self._answer(index, ref, ref in done) for index, ref in calls.items()}
        return {index: answer for index, answer in answers.items() if answer is not None}

    def _call(self, index: int, function: Callable[..., object], *args: object) -> Call:
        runner = private.remote_runner(self._group, index)
        call: Call = runner.apply.remote(_caught, function, *args)
        return call

    def _answer(self, index: int, ref: Call, arrived: bool) -> Any:
        """Returns a call's result, or None after taking its runner out of service."""
        problem = f"no answer within evaluation_sample_timeout_s={self._timeout:g}"
        if arrived:
            try:
                result = ray.get(ref)
            except ray.exceptions.RayError as error:
                problem = str(error)
            else:
                if not isinstance(result, str):
                    return result
                problem = result
        elif self._config.restart_failed_env_runners:
            # A hung runner would stay hung. Ray starts it anew.
            ray.kill(private.remote_runner(self._group, index), no_restart=False)
        logger.warning("Evaluation runner %d is out of service: %s", index, problem)
        private.mark_unhealthy(self._group, index)
        self._remotes.pop(index, None)
        return None


def _caught(runner: Runner, function: Callable[..., object], *args: object) -> object:
    """Returns an exception's traceback as text. RLlib would sleep for a minute, and then exit."""
    try:
        return function(runner, *args)
    except Exception:
        return traceback.format_exc()


def _time_left(deadline: float) -> float | None:
    return None if deadline == math.inf else max(0.0, deadline - time.monotonic())
