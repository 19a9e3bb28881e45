"""Decides when to audit, and drives the probes from the Algorithm's process."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import ray
from ray.rllib.core.learner.learner import Learner

from rllib_tools.audit import measuring, on_learner, on_runner, restore
from rllib_tools.audit.samples import Checksums, LearnerSample, RunnerSample
from rllib_tools.compat import private
from rllib_tools.compat.types import Result
from rllib_tools.runs.settings import Measurement
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support.log import describe_failure

T = TypeVar("T")
_MAX_RUNNERS = 4
_SECONDS_TO_ANSWER = 60
# After the first two, an audit is due when the run has this many times as many iterations.
_GROWTH = 4


class Auditor(Feature):
    """Audits the first iterations after a start or a restore, and ever fewer after that.

    It leaves what it measured in `LiveRun.measurements`. A fault in it costs only those.
    """

    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._saved = run.saved["audit"] = {"readings": {}}
        self._is_running = False
        self._start_over()

    def _start_over(self) -> None:
        self._age, self._due, self._num_audits = 0, 1, 0
        self._is_restored = False
        self._at_start: Checksums = {}
        self._runners_at_start: Checksums = {}
        # A replay buffer may give its first batch many iterations after these steps.
        self._runners: list[RunnerSample] = []
        self._weights_before: tuple[Checksums, LearnerSample] | None = None

    def after_restore(self) -> None:
        self._start_over()
        self._is_restored = True

    def before_save(self) -> None:
        if not self._is_restored:  # or a second save would forget what the restore has lost
            with self._run.guarded("audit", "The audit"):
                self._saved["readings"] = self._readings()

    def before_iteration(self) -> None:
        self._age += 1
        if self._age >= self._due:
            with self._run.guarded("audit", "The audit"):
                self._due = _GROWTH * self._age  # also if this fails
                self._begin()

    def after_training(self, result: Result) -> None:
        if self._is_running:
            self._is_running = False
            with self._run.guarded("audit", "The audit"), np.errstate(all="ignore"):
                self._run.measurements += self._end()

    def _begin(self) -> None:
        run = self._run
        if self._age == 1:
            run.measurements += self._ask_learner(on_learner.what_was_built) or []
        if self._is_restored:
            self._is_restored = False
            saved, now = self._saved["readings"], self._readings()
            pairs = {key: [saved[key], now[key]] for key in saved if key in now}
            run.measurements.append({"about": "restore", "state": pairs, "is_known": bool(saved)})
        self._is_running = True
        runners = [] if self._runners else self._ask_runners(on_runner.start)
        learner = self._ask_learner(on_learner.start)
        self._at_start = self._at_start or (learner.checksums if learner else {})
        self._runners_at_start = runners[0] if runners and self._age == 1 else {}
        if self._weights_before is None and runners and learner:
            self._weights_before = runners[0], learner

    def _end(self) -> Iterator[Measurement]:
        run = self._run
        runners = self._ask_runners(on_runner.finish)
        learner = self._ask_learner(on_learner.finish) or LearnerSample()
        for failure in [*learner.failures, *(each for own in runners for each in own.failures)]:
            run.warn("audit", failure)
        if not self._runners and any(each.module_steps for each in runners):
            self._runners = runners
            yield from measuring.of_episodes(runners)
        if not learner.chunks and not any(each["num_updates"] for each in learner.modules.values()):
            self._due = self._age + 1  # it has not begun to learn, which costs the probe nothing
            return
        is_asynchronous = private.is_asynchronous(run.config)
        is_replay = getattr(run.algorithm, "local_replay_buffer", None) is not None
        # In a buffer that has grown, a row is too likely another step with the same observation.
        traceable = [] if is_replay and self._num_audits else self._runners
        yield from measuring.of_learning(
            run.config,
            traceable,
            learner,
            is_replay=is_replay,
            with_outputs=not is_asynchronous or not self._num_audits,
            at_start=self._at_start,
            runners_at_start=self._runners_at_start,
        )
        if self._weights_before is not None and runners:
            first, before = self._weights_before
            synced = list(measuring.of_sync((first, runners[0].checksums), (before, learner)))
            yield from synced
            # An asynchronous runner may get its first weights only in a later iteration.
            if not any(each["stale"] for each in synced):
                self._weights_before = None
        self._runners = []
        self._num_audits += 1
        if self._num_audits == 1:
            self._due = self._age + 1

    def _readings(self) -> restore.Readings:
        of_runner = self._ask_runners(restore.of_runner, 1)
        return {
            **(self._ask_learner(restore.of_learner) or {}),
            **(of_runner[0] if of_runner else {}),
            **restore.of_buffer(self._run.algorithm),
        }

    def _ask_runners(self, question: Callable[[Any], T], count: int = _MAX_RUNNERS) -> list[T]:
        group = self._run.algorithm.env_runner_group
        if group is None:
            return []
        indices = group.healthy_worker_ids()[:count]
        actors = [private.remote_runner(group, index) for index in indices]
        return self._ask(actors or list(filter(None, [group.local_env_runner])), question)

    def _ask_learner(self, question: Callable[[Learner], T]) -> T | None:
        group = self._run.algorithm.learner_group
        answers = [] if group is None else self._ask([private.first_learner(group)], question)
        return answers[0] if answers else None

    def _ask(self, owners: list[Any], question: Callable[[Any], T]) -> list[T]:
        """The answers of those that have one in time. An actor that is slow or dead is RLlib's."""
        caught = functools.partial(_caught, question)
        if not owners or not isinstance(owners[0], ray.actor.ActorHandle):
            answers = list(map(caught, owners))
        else:
            calls = [actor.apply.remote(caught) for actor in owners]
            arrived, _ = ray.wait(calls, num_returns=len(calls), timeout=_SECONDS_TO_ANSWER)
            answers = []
            for call in filter(arrived.__contains__, calls):
                try:
                    answers.append(ray.get(call))
                except ray.exceptions.RayError:
                    continue
        for _, failure in answers:
            if failure:
                self._run.warn("audit", failure)
        return [answer for answer, failure in answers if not failure]


def _caught(question: Callable[[Any], Any], owner: object) -> tuple[Any, str | None]:
    """Returns the answer or the failure. RLlib would end a runner in which a call raises."""
    try:
        return question(owner), None
    except Exception:
        return None, describe_failure("The audit")
