"""One sub-env's place on a runner: what it is playing, and for whom."""

import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from rllib_tools.capture import recording
from rllib_tools.capture.assignment import Assignment
from rllib_tools.capture.listener import CaptureSpec, Listener, Source, Step
from rllib_tools.capture.listeners import Listeners
from rllib_tools.compat.types import StepResult
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.snapshot import snapshot


@dataclass(frozen=True)
class EnvFacts:
    """What all episodes of one vector env share."""

    runner: int
    env_id: str
    spaces: dict[str, Any]
    multi_agent: bool


class Slot:
    """Turns resets and steps into episodes. It never raises into the env's caller.

    Args:
        interrupt: Gets the reason if an evaluation episode cannot be recorded.

    Attributes:
        assignment: The evaluation episode that this sub-env is playing.
        idle: Whether it has nothing to play, and only waits for the other sub-envs.
        first_observation: That of the evaluation episode.
    """

    def __init__(
        self, index: int, facts: EnvFacts, listeners: Listeners, interrupt: Callable[[str], None]
    ) -> None:
        self.index = index
        self.facts = facts
        self.assignment: Assignment | None = None
        self.idle = False
        self.first_observation: object = None
        self.recording: recording.Recording | None = None
        self._finished: Episode | None = None
        self._listeners = listeners
        self._interrupt = interrupt
        self._source: Source = "train"
        self._watching: list[Listener] = []
        self._watching_steps: list[Listener] = []
        self._action: object = None

    def assign(self, assignment: Assignment | None, *, idle: bool = False) -> None:
        self.assignment, self.idle = assignment, idle
        self.recording = self._finished = None

    def begin(self, observation: object, info: object, seed: int | None) -> None:
        self.recording = self._finished = None
        if self.idle:
            return
        self._source = self._listeners.source
        try:
            if self.assignment is not None:
                self.first_observation = snapshot(observation)
            specs = {
                listener: spec
                for listener in self._listeners.active
                if (spec := listener.capture_spec(self._source, self.index)) is not None
            }
            if specs:
                self._watching = list(specs)
                self._watching_steps = [each for each, spec in specs.items() if spec.steps]
                multi_agent = self.facts.multi_agent
                kind = recording.MultiAgentRecording if multi_agent else recording.Recording
                union = CaptureSpec.union(*specs.values())
                self.recording = kind(union, seed, observation, info, self.assignment is None)
        except Exception:
            self._give_up()

    def before_step(self, action: object) -> None:
        if self.recording is None:
            return
        try:
            self.recording.act(action)
            if self._watching_steps:
                self._action = snapshot(action)
        except Exception:
            self._give_up()

    def after_step(self, result: StepResult) -> StepResult:
        """Records a step, and returns its result for RLlib: unchanged, unless we end it."""
        current = self.recording
        if current is None:
            return result
        try:
            ended = current.add(result)
            if self._watching_steps:
                self._announce(result, current.length)
            if current.overflowed:
                self._warn_of_overflow()
            if self.assignment is not None and ended:
                result = current.close(result)
            elif self.assignment is not None and current.length >= self.assignment.max_steps:
                ended, result = True, current.cut(result)
            if ended:
                self._finished, self.recording = current.finish(), None
        except Exception:
            self._give_up()
        return result

    def deliver(self, modules: dict[Hashable, str], explore: bool) -> None:
        """Hands the finished episode, if there is one, to those who asked for it."""
        if self._finished is None:
            return
        episode = with_fields(
            self._finished,
            episode_id=str(uuid.uuid4()),
            index=self.assignment and self.assignment.index,
            explore=explore,
            runner=self.facts.runner,
            env_index=self.index,
            env_id=self.facts.env_id,
            spaces=self.facts.spaces,
        )
        self._finished = None
        for agent, own in (episode.agents or {}).items():
            own["module"] = modules.get(agent)
        self._listeners.deliver(self._watching, self._source, episode)

    def _announce(self, result: StepResult, number: int) -> None:
        observation, reward, terminated, truncated, info = map(snapshot, result)
        place = number, self.facts.runner, self.index
        step = Step(observation, self._action, reward, terminated, truncated, info, *place)
        for listener in self._watching_steps:
            self._listeners.guard(listener.on_step, self._source, step)

    def _warn_of_overflow(self) -> None:
        self._listeners.warn(
            "endless episode",
            f"An episode went past {recording.MAX_STEPS:,} steps or "
            f"{recording.MAX_BYTES / 2**30:g} GiB, so its steps are not kept: it gets no trace "
            "and no info statistics. Give the env a time limit.",
        )

    def _give_up(self) -> None:
        self.recording = None
        self._listeners.report_exception("Recording an episode")
        if self.assignment is not None:
            # Nothing would end or count this episode now.
            self._interrupt("an episode could not be recorded")
