"""`StopOnEpisode`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rllib_tools import checks
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, sources_of
from rllib_tools.callbacks.schedule import Report, Stage
from rllib_tools.capture.listener import EVERYTHING, Listener, Source, Wants
from rllib_tools.episodes.episode import Episode


@dataclass(frozen=True, kw_only=True)
class EpisodeSettings:
    """Args:
    when: An episode's `ending`, "any", or a function that says whether an `Episode` counts.
    count: Stops once there have been this many such episodes in the run.
    source: Whether episodes of training, evaluation or both count.
    """

    when: Literal["truncated", "terminated", "any"] | Callable[[Episode], object] = "truncated"
    count: int = 1
    source: Literal["train", "evaluation", "both"] = "train"

    def __post_init__(self) -> None:
        if not callable(self.when):
            checks.one_of("when", self.when, ("truncated", "terminated", "any"))
        checks.whole_number("count", self.count)
        sources_of(self.source)


class _Counter(Listener):
    def __init__(self, settings: EpisodeSettings) -> None:
        self._when = settings.when
        self._sources = sources_of(settings.source)
        self._count = 0

    def wants(self, source: Source, env_index: int) -> Wants | None:
        if source not in self._sources:
            return None
        return EVERYTHING if callable(self._when) else Wants()

    def on_episode(self, source: Source, episode: Episode) -> None:
        when = self._when
        self._count += bool(when(episode) if callable(when) else when in (episode.ending, "any"))

    def collect(self) -> int | None:
        count, self._count = self._count, 0
        return count or None


class StopOnEpisode(Callback):
    """Ends the run after an episode of some kind; bare, after the first truncated one."""

    options = Options(EpisodeSettings)
    _settings: EpisodeSettings

    def _listener(self, runner: Any) -> Listener:
        return _Counter(self._settings)

    def _start(self) -> None:
        # One count a source: with parallel evaluation they arrive on two threads.
        self._state = self._schedule.state(self._channel, train=0, evaluation=0)
        self._schedule.after_callbacks(Stage.STOP_RULES, self._judge)

    def _receive(self, source: Source, contents: int) -> None:
        self._state[source] += contents

    def _judge(self, report: Report) -> None:
        settings, count = self._settings, sum(self._state.values())
        if report.ends_iteration and count >= settings.count:
            when = settings.when
            name = getattr(when, "__name__", "the function")
            kind = f"met {name}" if callable(when) else "ended" if when == "any" else when
            self._schedule.stop(f"{count} episode{'s' * (count > 1)} {kind}")
