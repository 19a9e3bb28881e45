"""Sums up each series in a few numbers for each episode, by the statistics that suit it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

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


class Measure(NamedTuple):
    """For a series of categories, `value` is the one that is counted."""

    series: str
    statistic: str
    value: str | float | None = None


class _Summary:
    """One series over all episodes. NaN stands for an episode that lacks it."""

    def __init__(self, count: int, by_value: bool) -> None:
        self.present, self.not_finite = np.zeros(count), np.full(count, np.nan)
        self.numeric = {name: np.full(count, np.nan) for name in _NUMERIC}
        self.is_flag = True
        self.shares: dict[str | float, np.ndarray] | None = {} if by_value else None

    def add(self, batch: JoinedEpisodes, series: Series, rows: np.ndarray) -> None:
        split = batch.split(series)
        self.present[rows[split.owners]] = 1
        if series.values.dtype != object:
            finite = np.isfinite(series.values)
            self.not_finite[rows[split.owners]] = split._replace(values=~finite).statistic("max")
            kept = batch.split(Series(series.steps[finite], series.values[finite]))
            for name, column in self.numeric.items():
                column[rows[kept.owners]] = kept.statistic(name)
            self.is_flag &= bool(((kept.values == 0) | (kept.values == 1)).all())
            if not finite.all() or (kept.values % 1).any():
                self.shares = None
        self._add_shares(split, rows[split.owners])

    def _add_shares(self, split: Split, rows: np.ndarray) -> None:
        if self.shares is None:
            return
        values = dict.fromkeys(split.values.tolist())
        if len(values.keys() | self.shares) > _MAX_VALUES:
            self.shares = None
            return
        for value in values:
            hits = split._replace(values=(split.values == value).astype(float))
            column = self.shares.setdefault(value, np.zeros(len(self.present)))
            column[rows] = hits.statistic("mean")

    def columns(self, name: str) -> Iterator[tuple[Measure, np.ndarray]]:
        """The statistic that is easiest to read comes first."""
        yield Measure(name, "not_finite"), self.not_finite
        yield Measure(name, "present"), self.present
        if self.shares is not None:
            shares = {k: np.where(self.present, v, np.nan) for k, v in self.shares.items()}
            yield from ((Measure(name, "share", k), v) for k, v in shares.items())
            yield from ((Measure(name, "happened", k), np.ceil(v)) for k, v in shares.items())
        else:
            chosen = _OF_FLAGS if self.is_flag else dict(zip(_NUMERIC, _NUMERIC, strict=True))
            yield from ((Measure(name, k), self.numeric[v]) for k, v in chosen.items())


class Measures:
    """Has a row for each of the entries, and takes their steps a batch at a time.

    Attributes:
        is_complete: False if there were more series than `MAX_SERIES`.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.rows = {entry: row for row, entry in enumerate(dict.fromkeys(entries))}
        self.is_complete = True
        self._summaries: dict[tuple[str, bool], _Summary] = {}
        self._read = np.zeros(len(self.rows), bool)
        self._groups = set(FIELD_OF) - {"reward"}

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
        found = dict(self._of_summaries())
        for (name, _), summary in self._summaries.items():
            if name.partition("/")[0] in self._groups:
                for measure, column in summary.columns(name):
                    own = np.where(self._read, column, np.nan)
                    # A key may be a number at some steps and a text at others.
                    found[measure] = np.fmax(own, found.get(measure, own))
        return found

    def _of_summaries(self) -> Iterator[tuple[Measure, np.ndarray]]:
        for ending in ENDINGS:
            ends = [entry.ending == ending for entry in self.rows]
            yield Measure("ending", "is", ending), np.array(ends, float)
        yield Measure("length", "value"), np.array([entry.length for entry in self.rows], float)
        returns = [{a.name: a.episode_return for a in entry.agents or ()} for entry in self.rows]
        for agent in dict.fromkeys(name for own in returns for name in own):
            column = np.array([own.get(agent, np.nan) for own in returns])
            yield Measure(f"return/{agent}", "value"), column
