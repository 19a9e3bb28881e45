"""`LogEpisodeStats`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, SeriesSettings
from rllib_tools.capture.listener import Listener, Source, Wants
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.infos import success
from rllib_tools.episodes.naming import FIELD_OF, Selection
from rllib_tools.episodes.series import Flat, flatten_several
from rllib_tools.output.journal import CsvJournal
from rllib_tools.results import merge_into

MAX_SERIES = 1000
_COLUMNS = ("iteration", "runner", "env", "length", "seconds", "return", "ending", "source")


@dataclass(frozen=True, kw_only=True)
class StatsSettings(SeriesSettings):
    """Args:
    keys: Glob patterns of the series to sum up. By default every number in the infos.
    exclude: Glob patterns of series to leave out.
    output_dir: Where episode_log.csv goes, in place of the run folder.
    """


@dataclass
class _Totals:
    """Sums over finished episodes, which merge exactly whichever runner played them.

    Attributes:
        series: For each name: the episodes that had it; the sums of their last, sum and mean;
            the lowest and the highest value.
    """

    rows: list[str] = field(default_factory=list)
    counts: dict[str, float] = field(default_factory=Counter)  # type: ignore[arg-type]
    series: dict[str, np.ndarray] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)

    def merge(self, other: "_Totals") -> None:
        self.rows += other.rows
        self.warnings.update(other.warnings)
        for name, count in other.counts.items():
            self.counts[name] += count
        for name, new in other.series.items():
            if (old := self.series.get(name)) is not None:
                with np.errstate(all="ignore"):
                    extremes = np.minimum(old[4], new[4]), np.maximum(old[5], new[5])
                    self.series[name] = np.append(old[:4] + new[:4], extremes)
            elif len(self.series) < MAX_SERIES:
                self.series[name] = new
            else:
                self.warnings["too many stats"] = (
                    f"LogEpisodeStats sums up only the first {MAX_SERIES:,} series. Pick among "
                    "them with keys= or exclude=."
                )

    def as_result(self) -> dict[str, Any]:
        counts, total = self.counts, len(self.rows)
        result: dict[str, Any] = {
            f"{end}_rate": counts[end] / total for end in ("terminated", "truncated")
        }
        if counts["judged"]:
            result["success_rate"] = counts["successes"] / counts["judged"]
        # Shorter names first, so that info/a has its statistics before info/a/last needs a place.
        for name in sorted(self.series, key=len):
            count, last, total_sum, mean, low, high = self.series[name].tolist()
            stats = {"last": last / count, "sum": total_sum / count, "mean": mean / count}
            _place(result, name).update(stats, min=low, max=high)
        return result


def _place(result: dict[str, Any], name: str) -> dict[str, Any]:
    """The nested dict at a slash path. Where a number is in the way, the rest stays one key."""
    head, _, rest = name.partition("/")
    inner: Any = result.setdefault(head, {})
    if not isinstance(inner, dict):
        inner = result.setdefault(f"{name}/", {})
    elif "/" in name:
        inner = _place(inner, rest)
    place: dict[str, Any] = inner
    return place


class _Accountant(Listener):
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        fields = {"infos", *(selection.fields() if selection.keys is not None else ())}
        self._groups = [group for group, name in FIELD_OF.items() if name in fields]
        self._wants = Wants(frozenset(fields), wide=selection.keys is not None)
        self._totals = _Totals()
        self._waiting: list[Episode] = []
        self._num_steps = 0

    def wants(self, source: Source, env_index: int) -> Wants:
        return self._wants

    def on_episode(self, source: Source, episode: Episode) -> None:
        totals = self._totals
        totals.rows.append(
            f"{episode.runner},{episode.env_index},{episode.length},{episode.duration_s:.6f},"
            f"{episode.episode_return},{episode.ending},{source}"
        )
        totals.counts[episode.ending] += 1
        if (flag := success(episode)) is not None:
            totals.counts["judged"] += 1
            totals.counts["successes"] += flag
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
            flat = flatten_several(episodes, self._selection, self._groups)
            starts = np.cumsum([0, *(episode.length + 1 for episode in episodes)])
            self._totals.merge(_Totals(series=_statistics(flat, starts), warnings=flat.warnings()))


def _statistics(flat: Flat, starts: np.ndarray) -> dict[str, np.ndarray]:
    found = {}
    known_steps = edges = starts
    for name, (steps, values) in flat.numbers.items():
        if steps is not known_steps:  # keys that come together share their steps
            known_steps, edges = steps, np.unique(np.searchsorted(steps, starts))
        with np.errstate(all="ignore"):
            sums = np.add.reduceat(values, edges[:-1])
            totals = values[edges[1:] - 1].sum(), sums.sum(), (sums / np.diff(edges)).sum()
        found[name] = np.array([len(sums), *totals, values.min(), values.max()])
    return found


class LogEpisodeStats(Callback):
    """Puts statistics of finished episodes into the result, and a row for each into a CSV file."""

    options = Options(StatsSettings)
    _settings: StatsSettings

    def _listener(self, runner: Any) -> Listener:
        return _Accountant(self._settings.selection)

    def _start(self) -> None:
        root = self._root()
        self._claim(root / "episode_log.csv", "Use one, with the keys of both.")
        self._journal = CsvJournal(root, "episode_log", _COLUMNS)
        self._totals: dict[Source, _Totals] = {}
        self._schedule.before_callbacks(lambda result: self._report("train", result))

    def _receive(self, source: Source, contents: _Totals) -> None:
        self._totals.setdefault(source, _Totals()).merge(contents)

    def _end_evaluation(self, result: dict[str, Any]) -> None:
        self._report("evaluation", result)

    def _report(self, source: Source, result: dict[str, Any]) -> None:
        totals = self._totals.pop(source, _Totals())
        self._run.warn.each(totals.warnings)
        if totals.rows:
            stats = result.setdefault("env_runners", {}).setdefault("episode_stats", {})
            merge_into(stats, totals.as_result())
        iteration = self._run.iteration
        with self._writing("the episode log", result):
            self._journal.append("".join(f"{iteration},{row}\n" for row in totals.rows).encode())
