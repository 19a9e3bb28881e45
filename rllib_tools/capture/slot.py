"""One sub-env's place on a runner: what it is playing, and for whom."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rllib_tools.capture import recording
from rllib_tools.capture.listener import Listener, Source, Step, Wants
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.snapshot import snapshot

if TYPE_CHECKING:
    from rllib_tools.capture.tap import Tap


@dataclass(frozen=True)
class Ticket:
    """An order to play one episode of an evaluation."""

    index: int
    seed: int | None
    max_steps: int


class Slot:
    """Turns resets and steps into episodes. It never raises into the env's caller.

    Attributes:
        ticket: The evaluation episode that this sub-env is playing.
        idle: Whether it has nothing to play, and only waits for the other sub-envs.
        first_observation: That of the evaluation episode.
    """

    def __init__(self, tap: Tap, index: int) -> None:
        self.tap = tap
        self.index = index
        self.ticket: Ticket | None = None
        self.idle = False
        self.first_observation: Any = None
        self.recording: recording.Recording | None = None
        self.finished: tuple[Episode, list[Listener]] | None = None
        self._source: Source = "train"
        self._listeners: list[Listener] = []
        self._step_listeners: list[Listener] = []
        self._action: Any = None

    def begin(self, observation: Any, info: Any, seed: int | None) -> None:
        self.recording = self.finished = None
        if self.idle:
            return
        self._source = self.tap.source
        try:
            if self.ticket is not None:
                self.first_observation = snapshot(observation)
            asked = [(each, each.wants(self._source, self.index)) for each in self.tap.listeners]
            wanted = {listener: wants for listener, wants in asked if wants is not None}
            if wanted:
                self._listeners = list(wanted)
                self._step_listeners = [each for each, wants in wanted.items() if wants.steps]
                kind = (
                    recording.MultiAgentRecording if self.tap.multi_agent else recording.Recording
                )
                wants = Wants.union(*wanted.values())
                self.recording = kind(wants, seed, observation, info, capped=self.ticket is None)
        except Exception:
            self._give_up()

    def before_step(self, action: Any) -> None:
        if self.recording is None:
            return
        try:
            self.recording.act(action)
            if self._step_listeners:
                self._action = snapshot(action)
        except Exception:
            self._give_up()

    def after_step(self, result: tuple[Any, ...]) -> tuple[Any, ...]:
        """Records a step, and returns its result for RLlib: unchanged, unless we cut it."""
        current = self.recording
        if current is None:
            return result
        try:
            ended = current.add(result)
            if self._step_listeners:
                self._announce(result, current.length)
            if current.overflowed:
                self._warn_of_overflow()
            if not ended and self.ticket is not None and current.length >= self.ticket.max_steps:
                ended, result = True, current.cut(result)
            elif ended and self.ticket is not None:
                result = current.close(result)
            if ended:
                self._finish(current)
        except Exception:
            self._give_up()
        return result

    def deliver(self, modules: dict[Any, str] | None = None) -> None:
        """Hands the finished episode, if there is one, to those who asked for it."""
        if self.finished is None:
            return
        (episode, listeners), self.finished = self.finished, None
        for agent, own in (episode.agents or {}).items():
            own["module"] = (modules or {}).get(agent)
        for listener in listeners:
            self.tap.guard(listener.on_episode, self._source, episode)

    def _finish(self, current: recording.Recording) -> None:
        index = None if self.ticket is None else self.ticket.index
        episode = current.finish(
            episode_id=self.tap.new_id(),
            index=index,
            env_index=self.index,
            explore=bool(self.tap.runner.config.explore),
            **self.tap.summary,
        )
        self.finished, self.recording = (episode, self._listeners), None

    def _announce(self, result: tuple[Any, ...], number: int) -> None:
        observation, reward, terminated, truncated, info = map(snapshot, result)
        runner = self.tap.summary["runner"]
        step = Step(
            observation,
            self._action,
            reward,
            terminated,
            truncated,
            info,
            number,
            runner,
            self.index,
        )
        for listener in self._step_listeners:
            self.tap.guard(listener.on_step, self._source, step)

    def _warn_of_overflow(self) -> None:
        self.tap.warn(
            "endless episode",
            f"An episode went past {recording.MAX_STEPS:,} steps or "
            f"{recording.MAX_BYTES / 2**30:g} GiB, so its steps are not kept: it gets no trace "
            "and no info statistics. Give the env a time limit.",
        )

    def _give_up(self) -> None:
        self.recording = None
        self.tap.report_exception("Recording an episode")
        if self.ticket is not None:
            # Nothing would end or count this episode now.
            self.tap.interrupt("an episode could not be recorded")
