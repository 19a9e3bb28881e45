from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.incidents.store import IncidentStore
from rllib_tools.callbacks.options import Options, sources_of
from rllib_tools.capture.listener import Listener, Source
from rllib_tools.capture.listeners import Listeners
from rllib_tools.capture.tap import Tap
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.recording import EVERYTHING, CaptureSpec
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import arguments


@dataclass(frozen=True, kw_only=True)
class EpisodeSettings:
    """The options of `StopOnEpisode`.

    Args:
        when: An episode's `ending`, "any", or a function that says whether an `Episode` counts.
        count: Stops once this many episodes of the run have met `when`.
        source: Whether episodes of training, evaluation or both count.
    """

    when: Literal["truncated", "terminated", "any"] | Callable[[Episode], object] = "truncated"
    count: int = 1
    source: Literal["train", "evaluation", "both"] = "train"

    def __post_init__(self) -> None:
        if not callable(self.when):
            arguments.one_of("when", self.when, ("truncated", "terminated", "any"))
        arguments.whole_number("count", self.count)
        sources_of(self.source)


class _Counter(Listener):
    def __init__(self, settings: EpisodeSettings, listeners: Listeners) -> None:
        self._when = settings.when
        self._sources = sources_of(settings.source)
        self._listeners = listeners
        # How many episodes counted, and the last of them that `RecordIncidents` has kept.
        self._count = 0
        self._kept_id: str | None = None

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        if source not in self._sources:
            return None
        return EVERYTHING if callable(self._when) else CaptureSpec()

    def on_episode(self, source: Source, episode: Episode) -> None:
        when = self._when
        matches = when(episode) if callable(when) else when in (episode.ending, "any")
        if not matches:
            return
        self._count += 1
        incidents = self._listeners.incidents
        if incidents is not None and episode.episode_id in incidents.kept_ids:
            self._kept_id = episode.episode_id

    def collect(self) -> tuple[int, str | None] | None:
        count, kept_id, self._count, self._kept_id = self._count, self._kept_id, 0, None
        return (count, kept_id) if count else None


class _Rule(Feature):
    stage = Stage.STOP_RULES

    def __init__(self, run: LiveRun, channel: str, settings: EpisodeSettings) -> None:
        self._run = run
        self._settings = settings
        self._kept_id: str | None = None
        # One counter for each source: with parallel evaluation they count on two threads.
        self._counters = run.saved[channel] = {"train": 0, "evaluation": 0}

    def receive(self, source: Source, contents: tuple[int, str | None]) -> None:
        count, kept_id = contents
        self._counters[source] += count
        self._kept_id = kept_id or self._kept_id

    def react(self, report: Report) -> None:
        count = sum(self._counters.values())
        if not report.ends_iteration or count < self._settings.count:
            return
        when, noun = self._settings.when, "episode" if count == 1 else "episodes"
        if callable(when):
            reason = f"{count} {noun} met {getattr(when, '__name__', 'the function')}"
        else:
            reason = f"{count} {noun} {'ended' if when == 'any' else when}"
        store = self._run.find(IncidentStore)
        if self._kept_id and store is not None:
            reason += f" (kept: {store.command_to_show(self._kept_id)})"
        self._run.request_stop(reason)


class StopOnEpisode(Callback):
    """Stops the run after episodes that meet a condition. By default, after one is truncated."""

    options = Options(EpisodeSettings)
    _settings: EpisodeSettings

    def _listener(self, runner: Runner) -> Listener:
        return _Counter(self._settings, Tap.of(runner).listeners)

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        return _Rule(run, channel, self._settings)
