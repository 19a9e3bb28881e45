"""Sums up each series in a few numbers for each episode, by the statistics that suit it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rllib_tools.analysis.compare.result import Section
from rllib_tools.episodes.episode import ENDINGS
from rllib_tools.episodes.naming import FIELD_OF
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Series
from rllib_tools.episodes.series.joined import JoinedEpisodes, Split

MAX_SERIES = 2000
# A text or an action with more values than this is not split by value.
_MAX_VALUES = 20
_NUMERIC = ("mean", "max", "min", "last")
_OF_FLAGS = {"happened": "max", "share": "mean", "ended": "last"}
_COUNTS = ("happened", "share", "ended", "present", "not_finite", "is")
# Rewards are often float32.
_TOLERANCE = 1e-4


class Measure(NamedTuple):
    """A statistic of a series."""

    series: str
    statistic: str
    value: str | float | None = None  # for a series of categories, the one that is counted
    restates: bool = False  # the series says nothing that the return or the length does not

    @property
    def group(self) -> str:
        return self.series.partition("/")[0]

    @property
    def has_steps(self) -> bool:
        return self.group not in ("ending", "length", "return")

    @property
    def section(self) -> Section:
        if self.restates:
            return "restated"
        if not self.has_steps:
            return "outcome"
        return "policy" if self.group == "policy" else "behaviour"

    @property
    def is_count(self) -> bool:
        return self.statistic in _COUNTS


class _Summary:
    """One series over all episodes. NaN stands for an episode that lacks it."""

    def __init__(self, count: int, by_value: bool) -> None:
        self.num_steps = np.zeros(count)
        self.not_finite = np.full(count, np.nan)
        self.numeric = {name: np.full(count, np.nan) for name in (*_NUMERIC, "sum")}
        self.variance = np.full(count, np.nan)
        self.is_flag = True
        # For each category, the steps that have it. None if the series is not split by value.
        self.counts: dict[str | float, np.ndarray] | None = {} if by_value else None

    def add(self, batch: JoinedEpisodes, series: Series, rows: np.ndarray) -> None:
        split = batch.split(series)
        self.num_steps[rows[split.owners]] = split.ends - split.begins
        if series.values.dtype != object:
            finite = np.isfinite(series.values)
            self.not_finite[rows[split.owners]] = split._replace(values=~finite).statistic("max")
            kept = batch.split(Series(series.steps[finite], series.values[finite]))
            self._add_numbers(kept, rows[kept.owners])
            if not finite.all() or (kept.values % 1).any():
                self.counts = None
        self._add_counts(split, rows[split.owners])

    def _add_numbers(self, split: Split, rows: np.ndarray) -> None:
        for name, column in self.numeric.items():
            column[rows] = split.statistic(name)
        with np.errstate(all="ignore"):
            deviations = split.values - self.numeric["mean"][rows].repeat(split.ends - split.begins)
            self.variance[rows] = split._replace(values=deviations**2).statistic("mean")
        self.is_flag &= bool(((split.values == 0) | (split.values == 1)).all())

    def _add_counts(self, split: Split, rows: np.ndarray) -> None:
        if self.counts is None:
            return
        values = dict.fromkeys(split.values.tolist())
        if len(values.keys() | self.counts) > _MAX_VALUES:
            self.counts = None
            return
        for value in values:
            hits = split._replace(values=(split.values == value).astype(float))
            column = self.counts.setdefault(value, np.zeros(len(self.num_steps)))
            column[rows] = hits.statistic("sum")

    def columns(self, name: str) -> Iterator[tuple[Measure, np.ndarray]]:
        """Yields each measure with its values. The statistic that is easiest to read comes first.

        What happens once at most has no share of the steps, which would only reflect the length.
        """
        yield Measure(name, "not_finite"), self.not_finite
        yield Measure(name, "present"), np.sign(self.num_steps)
        if self.counts is not None:
            num_steps = np.where(self.num_steps > 0, self.num_steps, np.nan)
            for value, counts in self.counts.items():
                if counts.max() > 1:
                    yield Measure(name, "share", value), counts / num_steps
            for value, counts in self.counts.items():
                yield Measure(name, "happened", value), np.ceil(counts / num_steps)
        elif self.is_flag:
            repeats = (self.numeric["sum"] > 1).any()
            for statistic, source in _OF_FLAGS.items():
                if statistic != "share" or repeats:
                    yield Measure(name, statistic), self.numeric[source]
        else:
            for statistic in _NUMERIC:
                yield Measure(name, statistic), self.numeric[statistic]

    def restates(self, returns: np.ndarray, lengths: np.ndarray) -> bool:
        """Whether it is a copy of the reward, a running total of that, or a count of the steps."""
        total, last = self.numeric["sum"], self.numeric["last"]
        if self.is_flag:
            return _is_equal(total, returns)
        return _follows(total, returns) or _follows(last, returns) or _follows(last, lengths)


class Measures:
    """A table with a row for each of the entries, which takes their steps a batch at a time."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.rows = {entry: row for row, entry in enumerate(dict.fromkeys(entries))}
        self.is_complete = True  # False if there were more series than `MAX_SERIES`
        self._summaries: dict[tuple[str, bool], _Summary] = {}
        self._read = np.zeros(len(self.rows), bool)
        self._groups = set(FIELD_OF) - {"reward"}
        self._returns = np.array([entry.episode_return for entry in self.rows])
        self._lengths = np.array([entry.length for entry in self.rows], float)

    def add(self, entries: Sequence[Entry], batch: JoinedEpisodes) -> None:
        rows = np.array([self.rows[entry] for entry in entries])
        self._read[rows] = True
        # A field that only one side has recorded has not changed.
        for group in list(self._groups):
            if any(getattr(episode, FIELD_OF[group]) is None for episode in batch.episodes):
                self._groups.remove(group)
        for every, is_text in ((batch.flat.numbers, False), (batch.flat.texts, True)):
            for name, series in every.items():
                if (name, is_text) not in self._summaries:
                    if len(self._summaries) == MAX_SERIES:
                        self.is_complete = False
                        continue
                    by_value = is_text or name.startswith("action/")
                    self._summaries[name, is_text] = _Summary(len(self.rows), by_value)
                self._summaries[name, is_text].add(batch, series, rows)

    def columns(self) -> dict[Measure, np.ndarray]:
        found = {}
        for measure, column in self._of_summaries():
            restates = measure.statistic == "value" and _follows(column, self._returns)
            found[measure._replace(restates=restates)] = column
        for (name, _), summary in self._summaries.items():
            if name.partition("/")[0] not in self._groups:
                continue
            is_return_to_go = name.startswith("policy/") and name.endswith("/return_to_go")
            restates = is_return_to_go or summary.restates(self._returns, self._lengths)
            for measure, column in summary.columns(name):
                key = measure._replace(restates=restates)
                own = np.where(self._read, column, np.nan)
                # A key may be a number at some steps and a text at others.
                found[key] = np.fmax(own, found.get(key, own))
        return found

    def step_spreads(self) -> dict[str, float]:
        spreads = {}
        for (name, _), summary in self._summaries.items():
            variances = summary.variance[np.isfinite(summary.variance)]
            if len(variances):
                spreads[name] = float(np.sqrt(variances).mean())
        return spreads

    def _of_summaries(self) -> Iterator[tuple[Measure, np.ndarray]]:
        for ending in ENDINGS:
            ends = [entry.ending == ending for entry in self.rows]
            yield Measure("ending", "is", ending), np.array(ends, float)
        yield Measure("length", "value"), self._lengths
        returns = [{a.name: a.episode_return for a in entry.agents or ()} for entry in self.rows]
        for agent in dict.fromkeys(name for own in returns for name in own):
            column = np.array([own.get(agent, np.nan) for own in returns])
            yield Measure(f"return/{agent}", "value"), column


def _is_equal(column: np.ndarray, to: np.ndarray) -> bool:
    varies = len(np.unique(to)) > 1
    return varies and bool(np.allclose(column, to, rtol=_TOLERANCE, atol=0))


def _follows(column: np.ndarray, of: np.ndarray) -> bool:
    """Whether one column is a straight line of the other. Any two points would be on one."""
    with np.errstate(all="ignore"):
        if len(np.unique(of)) < 3:
            return _is_equal(column, of)
        x, y = of - of.mean(), column - column.mean()
        residuals = y - x * (x @ y) / (x @ x)
        return bool(np.linalg.norm(residuals) < _TOLERANCE * np.linalg.norm(y))
