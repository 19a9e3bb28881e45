"""Hands an evaluation's episodes to runners, and again when a runner or its env fails."""

import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ray

from rllib_tools import compat
from rllib_tools.capture.slot import Ticket
from rllib_tools.evaluation import play
from rllib_tools.evaluation.policy_state import PolicyState
from rllib_tools.log import logger

MAX_ATTEMPTS = 3


class Crew:
    """The runners of one evaluation.

    Attributes:
        problem: Why an episode was last not finished.
    """

    def __init__(self, order: play.Order) -> None:
        self.problem: str | None = None
        self._order = order
        self._attempts: Counter[int] = Counter()
        self._replays: deque[Ticket] = deque()

    def deal(self, tickets: list[Ticket]) -> Iterator[play.Batch]:
        """Yields batches until each ticket has been played once or given up."""
        raise NotImplementedError

    def finish(self) -> list[Any]:
        """Returns what the runners logged."""
        raise NotImplementedError

    def _next(self, own: deque[Ticket], size: int) -> list[Ticket]:
        """A replay goes alone, so that one bad episode cannot take others down again."""
        if own:
            return [own.popleft() for _ in range(min(size, len(own)))]
        return [self._replays.popleft()] if self._replays else []

    def _settle(self, sent: list[Ticket], batch: play.Batch, own: deque[Ticket]) -> None:
        done = {played.summary.index for played in batch.played}
        # A batch that got nowhere counts as an attempt for all, or it could go on for ever.
        unstarted = batch.unstarted if len(batch.unstarted) < len(sent) else []
        own.extendleft(reversed(unstarted))
        failed = [ticket for ticket in sent if ticket.index not in done and ticket not in unstarted]
        if failed:
            indices = [ticket.index for ticket in failed]
            logger.warning("Evaluation episodes %s were not finished: %s", indices, batch.problem)
            self.problem = batch.problem
            self._attempts.update(indices)
            self._replays.extend(t for t in failed if self._attempts[t.index] < MAX_ATTEMPTS)


class LocalCrew(Crew):
    """One runner in the Algorithm's process."""

    def __init__(self, runner: Any, order: play.Order, policy: PolicyState) -> None:
        super().__init__(order)
        self._runner = runner
        self._ready = play.prepare(runner, order, policy)

    def deal(self, tickets: list[Ticket]) -> Iterator[play.Batch]:
        own = deque(tickets)
        while sent := self._next(own, self._ready.max_batch):
            batch = play.play(self._runner, self._order, sent)
            self._settle(sent, batch, own)
            yield batch

    def finish(self) -> list[Any]:
        return [play.finish(self._runner)]


@dataclass
class _Member:
    index: int
    ready: play.Ready
    size: int
    own: deque[Ticket] = field(default_factory=deque)
    sent: list[Ticket] = field(default_factory=list)
    since: float = 0.0


class RemoteCrew(Crew):
    """The evaluation group's remote runners. No runner waits for another's batch."""

    def __init__(self, algorithm: Any, order: play.Order, policy: PolicyState) -> None:
        super().__init__(order)
        self._algorithm = algorithm
        self._group = algorithm.eval_env_runner_group
        self._timeout: float = algorithm.config.evaluation_sample_timeout_s or float("inf")
        self._members: dict[int, _Member] = {}
        self._policy = ray.put(policy)  # once, however many runners there are
        self._enlist(self._group.healthy_worker_ids())

    def deal(self, tickets: list[Ticket]) -> Iterator[play.Batch]:
        unassigned = list(tickets)
        running: dict[Any, _Member] = {}
        while unassigned or running or self._replays or any(m.own for m in self._members.values()):
            if not self._members and not self._revive():
                return
            # A fixed split, so that a seeded run is repeatable with exploration too.
            for offset, member in enumerate(self._members.values()):
                member.own.extend(unassigned[offset :: len(self._members)])
            unassigned = []
            for member in self._members.values():
                if not member.sent and (sent := self._next(member.own, member.size)):
                    member.sent, member.since = sent, time.monotonic()
                    running[self._call(member.index, play.play, self._order, sent)] = member
            ref = min(running, key=lambda each: running[each].since)
            done, _ = ray.wait(
                list(running), timeout=_time_left(running[ref].since + self._timeout)
            )
            ref = done[0] if done else ref
            member = running.pop(ref)
            sent, member.sent = member.sent, []
            batch = self._answer(member.index, ref, bool(done))
            if batch is None:
                unassigned += member.own
                self._settle(sent, play.Batch(problem=f"runner {member.index} was lost"), deque())
                continue
            self._settle(sent, batch, member.own)
            # The timeout is for a batch, so slow episodes are sent one to a sub-env.
            quick = time.monotonic() - member.since < self._timeout / 16
            member.size = member.ready.max_batch if quick else member.ready.num_envs
            yield batch

    def finish(self) -> list[Any]:
        return list(self._ask(list(self._members), play.finish).values())

    def _enlist(self, indices: list[int]) -> None:
        for index, ready in self._ask(indices, play.prepare, self._order, self._policy).items():
            self._members[index] = _Member(index, ready, ready.num_envs)

    def _revive(self) -> bool:
        """Waits for a lost runner to come back."""
        config = self._algorithm.evaluation_config
        deadline = time.monotonic() + config.env_runner_health_probe_timeout_s
        while (
            config.restart_failed_env_runners and not self._members and time.monotonic() < deadline
        ):
            # `restore_env_runners` does nothing in offline training.
            restored = (
                self._algorithm.restore_env_runners(self._group)
                if self._algorithm.config.is_online
                else self._group.probe_unhealthy_env_runners()
            )
            if restored:
                compat.announce_restored_evaluation_runners(self._algorithm, restored)
                self._enlist(restored)
            else:
                time.sleep(0.2)
        return bool(self._members)

    def _ask(self, indices: list[int], function: Callable[..., Any], *args: Any) -> dict[int, Any]:
        """Calls runners at once, and returns the answers of those that are still with us."""
        calls = {index: self._call(index, function, *args) for index in indices}
        # A runner may still be starting, which is no part of the time to sample.
        patience = max(
            self._timeout, self._algorithm.evaluation_config.env_runner_health_probe_timeout_s
        )
        timeout = _time_left(time.monotonic() + patience)
        done = (
            ray.wait(list(calls.values()), num_returns=len(calls), timeout=timeout)[0]
            if calls
            else []
        )
        answers = {index: self._answer(index, ref, ref in done) for index, ref in calls.items()}
        return {index: answer for index, answer in answers.items() if answer is not None}

    def _call(self, index: int, function: Callable[..., Any], *args: Any) -> Any:
        return compat.remote_runner(self._group, index).apply.remote(_caught, function, *args)

    def _answer(self, index: int, ref: Any, arrived: bool) -> Any:
        """Returns a call's result, or None after taking its runner out of service."""
        problem = f"no answer within evaluation_sample_timeout_s={self._timeout:g}"
        if arrived:
            try:
                result = ray.get(ref)
            except ray.exceptions.RayError as error:
                problem = str(error)
            else:
                if not isinstance(result, _Failure):
                    return result
                problem = result.text
        elif self._algorithm.evaluation_config.restart_failed_env_runners:
            # A hung runner would stay hung. Ray starts it anew.
            ray.kill(compat.remote_runner(self._group, index), no_restart=False)
        logger.warning("Evaluation runner %d is out of service: %s", index, problem)
        compat.mark_unhealthy(self._group, index)
        self._members.pop(index, None)
        return None


@dataclass(frozen=True)
class _Failure:
    text: str


def _caught(runner: Any, function: Callable[..., Any], *args: Any) -> Any:
    """RLlib answers an exception on a runner by sleeping for a minute, then exiting."""
    try:
        return function(runner, *args)
    except Exception:
        return _Failure(traceback.format_exc())


def _time_left(deadline: float) -> float | None:
    return None if deadline == float("inf") else max(0.0, deadline - time.monotonic())
