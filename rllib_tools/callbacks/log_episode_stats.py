from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from ray.tune.utils import deep_update

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, SeriesSettings
from rllib_tools.callbacks.outcomes import Outcome, OutcomeFigures
from rllib_tools.capture.listener import Listener, Source
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import FIELD_OF, Selection
from rllib_tools.episodes.recording import CaptureSpec
from rllib_tools.episodes.series.flatten import Series
from rllib_tools.episodes.series.joined import JoinedEpisodes
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import Append, CsvJournal
from rllib_tools.output.mlflow_names import result_paths
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun

MAX_SERIES = 1000
_COLUMNS = ("iteration", "runner", "env", "length", "seconds", "return", "ending", "source")


@dataclass(frozen=True, kw_only=True)
class StatsSettings(SeriesSettings):
    """The options of `LogEpisodeStats`.

    Args:
        keys: Glob patterns of the series to aggregate. By default every number in the infos.
        exclude: Glob patterns of series to leave out.
        output_dir: Where episode_log.csv goes, in place of the run folder.
    """


# For each result key, the statistic of an episode that is averaged over the episodes.
_MEANS = {"last": "last", "sum": "sum", "mean": "mean", "episode_min": "min", "episode_max": "max"}


class _SeriesTotals(NamedTuple):
    """One series over the episodes that had it: the sums of `_MEANS`, and the extremes."""

    episodes: int
    sums: list[float]
    lowest: float
    highest: float

    @classmethod
    def of(cls, joined: JoinedEpisodes, series: Series) -> "_SeriesTotals":
        by_episode = joined.split(series)
        each = [by_episode.statistic(name) for name in _MEANS.values()]
        with np.errstate(all="ignore"):
            sums = np.sum(each, axis=1).tolist()
        return cls(len(each[0]), sums, float(series.values.min()), float(series.values.max()))

    def merged(self, other: "_SeriesTotals") -> "_SeriesTotals":
        return _SeriesTotals(
            self.episodes + other.episodes,
            [a + b for a, b in zip(self.sums, other.sums, strict=True)],
            # Unlike `min` and `max`, these keep a NaN.
            float(np.minimum(self.lowest, other.lowest)),
            float(np.maximum(self.highest, other.highest)),
        )

    def as_result(self) -> dict[str, float]:
        means = {key: total / self.episodes for key, total in zip(_MEANS, self.sums, strict=True)}
        return {**means, "min": self.lowest, "max": self.highest}


@dataclass
class _Totals:
    """Sums over finished episodes, which merge exactly whichever runner played them."""

    rows: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    series: dict[str, _SeriesTotals] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)

    def merge(self, other: "_Totals") -> None:
        self.rows += other.rows
        self.warnings.update(other.warnings)
        self.outcomes += other.outcomes
        for name, new in other.series.items():
            if name in self.series:
                self.series[name] = self.series[name].merged(new)
            elif len(self.series) < MAX_SERIES:
                self.series[name] = new
            else:
                self.warnings["too many stats"] = (
                    f"LogEpisodeStats sums up only the first {MAX_SERIES:,} series. Pick among "
                    "them with keys= or exclude=."
                )

    def as_result(self, figures: dict[str, float]) -> Result:
        """The statistics, nested as they stand in the result, given the figures of `outcomes`."""
        shares = ("terminated", "truncated", "success")
        result: Result = {f"{name}_rate": figures[name] for name in shares if name in figures}
        paths = result_paths(self.series)
        # Shorter names first, so that info/a has its statistics before info/a/last needs a place.
        for name in sorted(self.series, key=lambda name: len(paths[name])):
            _place(result, paths[name]).update(self.series[name].as_result())
        return result


def _place(result: Result, name: str) -> Result:
    """The nested dict at a slash path. Where a number is in the way, the rest becomes one key."""
    head, _, rest = name.partition("/")
    inner = result.setdefault(head, {})
    if not isinstance(inner, dict):
        inner = result.setdefault(f"{name.replace('/', '.')}.series", {})
    elif "/" in name:
        inner = _place(inner, rest)
    place: Result = inner
    return place


class _Summer(Listener):
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        fields = {"infos", *(() if selection.keys is None else selection.fields())}
        self._groups = [group for group, name in FIELD_OF.items() if name in fields]
        self._spec = CaptureSpec(frozenset(fields), wide=selection.keys is not None)
        self._totals = _Totals()
        self._waiting: list[Episode] = []
        self._num_steps = 0

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec:
        return self._spec

    def on_episode(self, source: Source, episode: Episode) -> None:
        totals = self._totals
        totals.rows.append(
            f"{episode.runner},{episode.env_index},{episode.length},{episode.duration_s:.6f},"
            f"{episode.episode_return},{episode.ending},{source}"
        )
        totals.outcomes.append(Outcome.of(episode))
        if episode.infos is not None:
            self._waiting.append(episode)
            self._num_steps += episode.length
        # Short episodes are flattened together, which is several times faster.
        if self._num_steps > 1000:
            self._sum_up()

    def collect(self) -> _Totals | None:
        self._sum_up()
        totals, self._totals = self._totals, _Totals()
        return totals if totals.rows else None

    def _sum_up(self) -> None:
        episodes, self._waiting, self._num_steps = self._waiting, [], 0
        if episodes:
            joined = JoinedEpisodes.of(episodes, self._selection, self._groups)
            flat = joined.flat
            series = {name: _SeriesTotals.of(joined, each) for name, each in flat.numbers.items()}
            self._totals.merge(_Totals(series=series, warnings=flat.warnings()))


class _EpisodeLog(Feature):
    def __init__(self, run: LiveRun, channel: str, root: Folder) -> None:
        self._run = run
        self._figures = OutcomeFigures(run, channel)
        self._journal = CsvJournal(root, "episode_log", _COLUMNS)
        self._totals: dict[Source, _Totals] = {}

    def receive(self, source: Source, contents: _Totals) -> None:
        self._totals.setdefault(source, _Totals()).merge(contents)

    def add_to_result(self, source: Source, result: Result) -> None:
        totals = self._totals.pop(source, _Totals())
        self._run.warn.each(totals.warnings)
        if totals.rows:
            stats = result.setdefault("env_runners", {}).setdefault("episode_stats", {})
            new = totals.as_result(self._figures.of(totals.outcomes))
            deep_update(stats, new, new_keys_allowed=True)
            iteration, tally = self._run.iteration, self._run.faults.callbacks[source]
            rows = "".join(f"{iteration},{row}\n" for row in totals.rows).encode()
            self._run.writes.submit(Append(self._journal, rows, "the episode log", tally))


class LogEpisodeStats(Callback):
    """Adds statistics of finished episodes to the result, and logs each to episode_log.csv."""

    options = Options(StatsSettings)
    _settings: StatsSettings

    def _listener(self, runner: Runner) -> Listener:
        return _Summer(self._settings.selection)

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        root = run.writable_folder(self._settings.output_dir)
        run.claim(root / "episode_log.csv", repr(self), "Use one, with the keys of both.")
        return _EpisodeLog(run, channel, root)
