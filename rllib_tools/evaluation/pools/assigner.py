"""Hands the episodes of one batch to a runner's sub-envs."""

from collections import deque
from typing import Any

from rllib_tools.analysis.difference import find
from rllib_tools.capture.listener import Assignment, CaptureSpec, Listener, Source
from rllib_tools.capture.slot import Slot
from rllib_tools.capture.tap import Tap
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.episode import Episode, with_fields, without_steps
from rllib_tools.episodes.snapshot import snapshot
from rllib_tools.evaluation.pools.batch import EvaluationSpec, Played, PlayedEpisodes, ResetPart
from rllib_tools.output.episode_files import compress_early


class InterruptionError(Exception):
    """Ends a runner's `sample()` call from within, once its batch cannot go on."""


class BatchAssigner(Listener):
    """Assigns one batch's episodes to sub-envs as they come free, and gathers them."""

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
