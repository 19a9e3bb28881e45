"""Records the episodes of one sub-env, and hands them to the listeners."""

import signal
import traceback
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from rllib_tools.capture.incident_detector import IncidentDetector
from rllib_tools.capture.listener import Assignment, Listener, Source, Step
from rllib_tools.capture.listeners import Listeners
from rllib_tools.episodes import recording
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.generators import RngState
from rllib_tools.episodes.recording import CaptureSpec, StepResult
from rllib_tools.episodes.snapshot import snapshot


@dataclass(frozen=True)
class EnvFacts:
    """The fields that all episodes of one vector env share."""

    runner: int
    env_id: str
    spaces: dict[str, Any]
    multi_agent: bool
    modules: Callable[[int], dict[Hashable, str]]  # of the sub-env with this index, by agent
    explores: Callable[[], bool]  # whether the runner samples its actions


class Slot:
    """Turns resets and steps into episodes. It never raises into the env's caller.

    `interrupt` gets the reason if an evaluation episode cannot be recorded.
    """

    def __init__(
        self, index: int, facts: EnvFacts, listeners: Listeners, interrupt: Callable[[str], None]
    ) -> None:
        self.index = index
        self.facts = facts
        self.assignment: Assignment | None = None  # the evaluation episode that it is playing
        self.idle = False  # it has nothing to play, and only waits for the other sub-envs
        self.first_observation: object = None  # of the evaluation episode, as is `first_info`
        self.first_info: object = None
        self.recording: recording.Recording | None = None
        self.detector: IncidentDetector | None = None
        self._kept_id: str | None = None
        self._finished: Episode | None = None
        self._listeners = listeners
        self._interrupt = interrupt
        self._source: Source = "train"
        self._watching: list[Listener] = []
        self._watching_steps: list[Listener] = []
        self._action: object = None

    def assign(self, assignment: Assignment | None, *, idle: bool = False) -> None:
        self.assignment, self.idle = assignment, idle
        self.recording = self._finished = self.detector = None

    def before_reset(self, seed: int | None, read_rng: Callable[[], RngState] | None) -> None:
        """Starts to watch for incidents, since the reset itself may raise."""
        self.detector = self._kept_id = None
        listeners = self._listeners
        if listeners.incidents is not None and not self.idle:
            state = listeners.guard(read_rng) if seed is None and read_rng is not None else None
            multi_agent = self.facts.multi_agent
            self.detector = IncidentDetector(
                listeners.incidents, listeners.source, multi_agent, seed, state, self._identify
            )

    def fail(
        self, error: BaseException, trace: str | None = None, *, among: int = 1, is_new: bool = True
    ) -> None:
        detector, self.detector = self.detector, None
        if detector is not None and not _is_interruption(error):
            self._listeners.guard(detector.fail, error, trace, among=among, is_new=is_new)

    def begin(self, observation: object, info: object, seed: int | None) -> None:
        self.recording = self._finished = None
        if self.idle:
            return
        if self.detector is not None:
            try:
                self.detector.begin(observation, info)
            except Exception:
                self._stop_watching()
        self._source = self._listeners.source
        try:
            if self.assignment is not None:
                self.first_observation = snapshot(observation)
                self.first_info = snapshot(info)
            specs = {}
            for listener in self._listeners.active:
                spec = listener.capture_spec(self._source, self.index)
                if spec is not None:
                    specs[listener] = spec
            if specs:
                self._watching = list(specs)
                self._watching_steps = [each for each, spec in specs.items() if spec.steps]
                multi_agent = self.facts.multi_agent
                kind = recording.MultiAgentRecording if multi_agent else recording.Recording
                union = CaptureSpec(
                    frozenset().union(*(spec.fields for spec in specs.values())),
                    wide=any(spec.wide for spec in specs.values()),
                    steps=bool(self._watching_steps),
                )
                self.recording = kind(union, seed, observation, info, self.assignment is None)
        except Exception:
            self._give_up()

    def before_step(self, action: object) -> None:
        if self.detector is not None:
            try:
                self.detector.before_step(action)
            except Exception:
                self._stop_watching()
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
        if self.detector is not None:
            try:
                if self.detector.after_step(result):
                    self._kept_id, self.detector = self.detector.kept_id, None
            except Exception:
                self._stop_watching()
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

    def deliver(self) -> None:
        if self._finished is None:
            return
        episode = self._identify(self._finished, self._kept_id)
        self._finished = None
        self._listeners.deliver(self._watching, self._source, episode)

    def _identify(self, episode: Episode, episode_id: str | None = None) -> Episode:
        if episode.agents:
            modules = self.facts.modules(self.index)
            for agent, own in episode.agents.items():
                own["module"] = modules.get(agent)
        return with_fields(
            episode,
            episode_id=episode_id or str(uuid.uuid4()),
            source=self._listeners.source,
            index=self.assignment and self.assignment.index,
            explore=self.facts.explores(),
            runner=self.facts.runner,
            env_index=self.index,
            env_id=self.facts.env_id,
            spaces=self.facts.spaces,
        )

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

    def _stop_watching(self) -> None:
        self.detector = None
        self._listeners.report_exception("Watching an episode for incidents")

    def _give_up(self) -> None:
        self.recording = None
        self._listeners.report_exception("Recording an episode")
        if self.assignment is not None:
            # Nothing would end or count this episode now.
            self._interrupt("an episode could not be recorded")


def _is_interruption(error: BaseException) -> bool:
    """Whether it came from Ctrl-C, or from a handler of SIGTERM such as Ray's, and not the env."""
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, KeyboardInterrupt) or any(each.f_code is handler for each in frames)
