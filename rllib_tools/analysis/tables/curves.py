"""A statistic of each episode, and its mean over each evaluation."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.query.where.search import names_in, subjects_of
from rllib_tools.analysis.query.where.subjects import Subjects, selection_for
from rllib_tools.episodes.episode import ENDINGS
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.checks import listing

RETURN = "return"
_NUM_SAMPLES = 5


class Statistic:
    """A field, a statistic of a series, or a condition as 0 or 1, written as for `--where`.

    It keeps its values, so that each episode of a growing run is read once.
    """

    def __init__(self, text: str) -> None:
        self.condition = Condition(text)
        self._name = syntax.lone_name(text)
        if self._name and self._name.is_series and self._name.statistic is None:
            raise ValueError(f"{text} has a value at each step. Write mean({text}) or max({text}).")
        self.seen: set[Entry] = set()
        self._by_name: dict[str, dict[Entry, float]] = {}

    def add(self, subjects: Subjects) -> None:
        if self._name is None:
            holds = self.condition.judge(subjects).holds.astype(float).tolist()
            self._by_name.setdefault("", {}).update(zip(subjects.entries, holds, strict=True))
        for each in subjects.read(self._name) if self._name else ():
            if not each.is_text:
                owners = (subjects.entries[position] for position in each.at.tolist())
                values = each.values.astype(float).tolist()
                self._by_name.setdefault(each.name, {}).update(zip(owners, values, strict=True))
        self.seen.update(subjects.entries)

    def values(self, episodes: Episodes) -> dict[Entry, float]:
        """Of those episodes that have it."""
        if self._name and self._name.text in self._by_name:
            return self._by_name[self._name.text]
        if len(self._by_name) > 1:
            raise ValueError(f"That fits several: {listing(self._by_name, 8)}. Name one.")
        if not self._by_name or not (self._name or self.condition.is_understood):
            raise self.condition.mistake(names_in(episodes.stored, episodes.batches))
        return next(iter(self._by_name.values()))


def take(wanted: Sequence[Statistic], episodes: Episodes, entries: Sequence[Entry]) -> None:
    """Adds the episodes that the statistics have not seen, in one pass."""
    new = [entry for entry in entries if not all(entry in each.seen for each in wanted)]
    selection = selection_for([name for each in wanted for name in each.condition.names])
    for subjects in subjects_of(new, selection, episodes.batches) if new else ():
        for each in wanted:
            each.add(subjects)


def suggestions(episodes: Episodes, entries: Sequence[Entry], selection: Selection) -> list[str]:
    """Statistics that a sample of these episodes has, the most telling first."""
    agents = dict.fromkeys(agent.name for entry in entries for agent in entry.agents or ())
    endings = {entry.ending for entry in entries}
    sample = entries[:: -math.ceil(len(entries) / _NUM_SAMPLES)]
    names = dict.fromkeys(
        name
        for _, batch in episodes.batches(sample, selection, None)
        for name in batch.flat.numbers
        if syntax.can_quote(name) and not name.startswith("reward/")
    )
    return [
        *(RETURN, "length"),
        *(syntax.quoted(f"return/{agent}") for agent in agents if syntax.can_quote(agent)),
        *(f'ending == "{ending}"' for ending in ENDINGS if ending in endings),
        *(
            f"{statistic}({syntax.quoted(name)})"
            for name in names
            for statistic in ("mean", "max", "min", "last", "sum")
        ),
    ]


class Point(NamedTuple):
    """One evaluation's mean, over the `num_values` of its episodes that have the statistic."""

    mean: float | None
    interval: statistics.Interval
    num_values: int
    num_not_finite: int

    @classmethod
    def of(cls, entries: Sequence[Entry], values: dict[Entry, float]) -> "Point":
        return _point(tuple(values[entry] for entry in entries if entry in values))


@functools.lru_cache(10_000)
def _point(values: tuple[float, ...]) -> Point:
    mean = statistics.mean(values) if values else None
    num_not_finite = sum(not math.isfinite(value) for value in values)
    return Point(mean, statistics.interval(values), len(values), num_not_finite)
