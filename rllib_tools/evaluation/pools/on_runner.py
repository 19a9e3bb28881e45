"""The env runner's side of a recorded evaluation."""

import contextlib
import faulthandler
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis.difference import find
from rllib_tools.capture import messages
from rllib_tools.capture.env_pickle import pickle_env
from rllib_tools.capture.listener import Assignment, Listener, Source
from rllib_tools.capture.slot import Slot
from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.episode import Episode, with_fields, without_steps
from rllib_tools.episodes.recording import CaptureSpec
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.evaluation.policy.baseline import BaselineActions
from rllib_tools.evaluation.policy.connectors import HeldConnectors
from rllib_tools.evaluation.policy.policy_outputs import PolicyRecorder
from rllib_tools.evaluation.policy.policy_state import (
    PolicyState,
    lacking_state,
    seed_action_spaces,
)
from rllib_tools.evaluation.pools.batch import (
    EvaluationSpec,
    Played,
    PlayedEpisodes,
    Ready,
    ResetPart,
)
from rllib_tools.output.episode_files import compress_early
from rllib_tools.support.arguments import listing
from rllib_tools.support.log import logger

_PREPARED = "_rllib_tools_prepared_for"
# RLlib's default `evaluation_sample_timeout_s`, for a config that has none.
_DEFAULT_SECONDS = 120.0


class InterruptionError(Exception):
    """Ends a runner's `sample()` call from within, once its batch cannot go on."""


class BatchAssigner(Listener):
    def __init__(
        self,
        tap: Tap,
        spec: EvaluationSpec,
        assignments: list[Assignment],
        normalisation: dict[str, Any] | None,
    ) -> None:
        self.queue = deque(assignments)
        self.batch = PlayedEpisodes()
        self._assignments: dict[int | None, Assignment] = {each.index: each for each in assignments}
        self._tap = tap
        self._spec = spec
        self._adapter = tap.attach()
        # As they are now, since a failure of the env has it rebuilt before the batch ends.
        self._env_config, self._env_digest = tap.env_config, tap.env_digest
        self._normalisation = normalisation
        # Other statistics give a seed another first observation, as another env does.
        self._env_version = f"{tap.env_version} {fingerprint(normalisation)}"
        self._first_observations: dict[int | None, object] = {}
        self._differences: dict[int | None, ResetPart | None] = {}

    @property
    def failed_in_reset(self) -> bool:
        """Whether the env raised before any episode had begun."""
        return self._adapter.failure is not None and not self._first_observations

    def assign(self, slot: Slot) -> None:
        if slot.assignment is not None and slot.recording is not None and slot.recording.length:
            self.interrupt(
                "RLlib ended an episode as all its agents left, although others came. Let the "
                "env give the next agent an observation before the last one leaves"
            )
            self.check()
        assignment = self.queue.popleft() if self.queue else None
        slot.assign(assignment, idle=assignment is None)

    def interrupt(self, reason: str) -> None:
        """Notes that the batch cannot go on. The first reason is kept."""
        self.batch.problem = self.batch.problem or reason

    def check(self) -> None:
        if self.batch.problem is not None:
            raise InterruptionError

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        """What to copy of the episode that begins: its steps only if it is to be written."""
        slot = self._tap.attach().slots[env_index]
        if slot.assignment is None:
            return None
        self._first_observations[slot.assignment.index] = slot.first_observation
        self._differences[slot.assignment.index] = _difference(slot.assignment, slot)
        if slot.assignment.index < self._spec.write_below:
            return CaptureSpec(self._spec.fields, wide=True)
        return CaptureSpec()

    def on_episode(self, source: Source, episode: Episode) -> None:
        steps = None
        if episode.index is not None and episode.index < self._spec.write_below:
            steps = self._tap.listeners.guard(self._encode, episode)
        assignment = self._assignments[episode.index]
        first = fingerprint(self._first_observations[episode.index])
        summary = with_fields(
            without_steps(episode),
            env_digest=self._env_digest,
            start_digest=f"start-{first}",
            rng_state=assignment.rng_state,
            normalisation=self._normalisation,
        )
        if steps is not None and "env_config" in self._spec.fields:
            summary = with_fields(summary, env_config=snapshot(self._env_config))
        differs_in = self._differences[episode.index]
        self.batch.played.append(Played(summary, steps, self._env_version, differs_in))

    def _encode(self, episode: Episode) -> bytes:
        steps = self._tap.listeners.encode_steps(episode, self._spec.fields)
        return compress_early(steps, self._spec.compression)


def _difference(assignment: Assignment, slot: Slot) -> ResetPart | None:
    """The first part of a reset's result that differs from the assignment's, if any."""
    pairs: dict[ResetPart, tuple[object, object]] = {
        "observation": (assignment.first_observation, slot.first_observation),
        "info": (assignment.first_info, slot.first_info),
    }
    for part, (expected, given) in pairs.items():
        if expected is not None and find(0, part, expected, given) is not None:
            return part
    return None


@dataclass(frozen=True)
class _Prepared:
    evaluation_id: str
    connectors: HeldConnectors
    recorder: PolicyRecorder | None
    kept_envs: set[str]
    normalisation: normalisation.Statistics


def prepare(runner: Runner, spec: EvaluationSpec, policy: PolicyState) -> Ready:
    tap = Tap.of(runner)
    adapter = tap.attach()
    if getattr(runner, _PREPARED, None) is not None:
        # The last evaluation gave up on this runner, and what it logged then is not ours.
        finish(runner)
    refusal = lacking_state(runner, policy)
    if refusal is not None:
        return Ready(0, 0, refusal)
    policy.load_modules(runner)
    if spec.seed is not None:
        seed_action_spaces(runner, spec.seed)
    connectors = HeldConnectors(runner, policy.connectors, tap.listeners.warn)
    recorder = None
    if spec.baseline is not None:
        BaselineActions(tap, spec.baseline)
    elif spec.policy_outputs:
        recorder = PolicyRecorder(tap, policy.weights)
    kept_envs = set(spec.kept_envs)
    prepared = _Prepared(spec.evaluation_id, connectors, recorder, kept_envs, policy.normalisation)
    setattr(runner, _PREPARED, prepared)
    if spec.fresh_envs or connectors.may_drift or not adapter.refills:
        return Ready(runner.num_envs, max_batch=runner.num_envs)
    # RLlib holds all episodes of a `sample()` call in memory, so a batch is kept small.
    return Ready(runner.num_envs, max_batch=max(4, 2 * runner.num_envs))


def finish(runner: Runner) -> Result:
    prepared = getattr(runner, _PREPARED, None)
    if prepared is not None:
        prepared.connectors.release()
    setattr(runner, _PREPARED, None)
    logged: Result = runner.get_metrics()
    return logged


def play(runner: Runner, spec: EvaluationSpec, assignments: list[Assignment]) -> PlayedEpisodes:
    """Plays these episodes. If the env fails, returns those that were finished by then."""
    prepared = getattr(runner, _PREPARED, None)
    if prepared is None or prepared.evaluation_id != spec.evaluation_id:
        raise RuntimeError("the runner was restarted, and has lost the weights")
    tap = Tap.of(runner)
    if spec.fresh_envs:
        tap.renew_env()
    prepared.connectors.set_back()
    # For each batch, since the env may have been built anew.
    frozen = normalisation.freeze(tap.env, prepared.normalisation)
    assigner = BatchAssigner(tap, spec, assignments, frozen)
    if spec.keep_env and tap.env_digest not in prepared.kept_envs:
        prepared.kept_envs.add(tap.env_digest)
        pickled = tap.listeners.guard(pickle_env, tap)
        if pickled is not None:
            assigner.batch.envs[tap.env_digest] = pickled
    with contextlib.ExitStack() as stack:
        stack.enter_context(watching_for_hangs(tap, exits=spec.exits_when_hung))
        if prepared.recorder is not None:
            stack.enter_context(tap.listeners.holding(prepared.recorder.with_outputs))
            stack.enter_context(prepared.recorder.watching())
        _sample(tap, assigner, len(assignments))
    batch = assigner.batch
    if batch.problem and assigner.failed_in_reset and assignments[0].seed is not None:
        batch.problem += (
            f" in reset(seed={assignments[0].seed}). If it does not take that seed, choose "
            "others, as with RecordEvaluation(seed=0), or none with seed=None."
        )
    if runner.num_envs > 1:
        prepared.connectors.check_drift()
    for played in batch.played:
        agents = played.summary.agents or {}
        prepared.connectors.check_agents(agent for agent, own in agents.items() if own["length"])
    tap.flush()
    batch.unstarted = list(assigner.queue)
    batch.messages = messages.take(runner.metrics)
    return batch


def _sample(tap: Tap, assigner: BatchAssigner, count: int) -> None:
    runner = tap.runner
    tap.assigner = assigner
    tap.listeners.active.append(assigner)
    try:
        runner.sample(num_episodes=count)
    except InterruptionError:
        pass
    except Exception:
        if tap.attach().failure is not None:
            runner.make_env()
        elif not runner.worker_index:
            raise  # a bug in the user's callback, which RLlib's own loop would raise too
        else:
            assigner.interrupt(traceback.format_exc())
    finally:
        tap.assigner = None
        tap.listeners.active.remove(assigner)
        for slot in tap.attach().slots:
            slot.assign(None)
        private.drop_finished_episodes(runner)


@contextlib.contextmanager
def watching_for_hangs(tap: Tap, *, exits: bool) -> Iterator[None]:
    """Says which seeds a runner waits for, once `evaluation_sample_timeout_s` pass without a step.

    With `exits`, it then also ends the process, so that Ray starts the runner anew.
    """
    timeout = tap.runner.config.evaluation_sample_timeout_s
    is_over = threading.Event()
    thread = threading.Thread(
        target=_watch,
        args=(tap, min(timeout or _DEFAULT_SECONDS, threading.TIMEOUT_MAX / 2), exits, is_over),
        name="rllib_tools hangs",
        daemon=True,
    )
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        if exits:
            faulthandler.cancel_dump_traceback_later()


def _watch(tap: Tap, seconds: float, exits: bool, is_over: threading.Event) -> None:
    position, since, is_reported = None, time.monotonic(), False
    while not is_over.is_set():
        now = _position(tap)
        if now != position:
            position, since, is_reported = now, time.monotonic(), False
            if exits:
                # Unlike this thread, its timer also runs while a simulator holds the GIL.
                faulthandler.dump_traceback_later(
                    1.5 * seconds, exit=True, file=sys.__stderr__ or 2
                )
        elif not is_reported and time.monotonic() - since >= seconds:
            is_reported = True
            which = listing(now) if len(now) < 2 else f"one of {listing(now)}"
            logger.warning(
                "No step has been taken for %g s, so the env may hang. Waiting for %s. If it is "
                "only slow, raise evaluation_sample_timeout_s.",
                seconds,
                which,
            )
        is_over.wait(seconds / 4)


def _position(tap: Tap) -> dict[str, int]:
    """The number of steps so far, for each episode that is being played."""
    steps = {}
    for slot in tap.adapter.slots if tap.adapter else ():
        given, recording = slot.assignment, slot.recording
        if given is not None:
            name = f"episode {given.index}" if given.seed is None else f"seed {given.seed}"
            steps[name] = 0 if recording is None else recording.length
    return steps
