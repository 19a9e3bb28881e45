"""`--metric` and `--cost`: one number for each episode, by which it is judged."""

import functools
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.loading import Loader
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.query.where.search import check_names, names_in, spread
from rllib_tools.analysis.query.where.subjects import Subjects, selection_for
from rllib_tools.analysis.query.where.syntax import Name
from rllib_tools.analysis.text import lacking_notes
from rllib_tools.episodes.naming import FIELD_OF
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.arguments import listing


@dataclass(frozen=True)
class Metric:
    """A field, a statistic of a series, or a condition as 0 or 1, written as for `--where`."""

    text: str
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"A metric must be text like 'max(info/force)', not {self.text!r}.")
        syntax.parse(self.text)  # so that a mistake shows before any file is read
        object.__setattr__(self, "text", self.text.strip())

    @property
    def sign(self) -> int:
        """The factor that makes a higher value the better one."""
        return -1 if self.lower_is_better else 1

    @property
    def is_return(self) -> bool:
        return self.text == "return" and not self.lower_is_better

    @property
    def options(self) -> list[str]:
        if self.is_return:
            return []
        return ["--cost" if self.lower_is_better else "--metric", self.text]

    def to_dict(self, is_share: bool) -> dict[str, object]:
        return {"name": self.text, "lower_is_better": self.lower_is_better, "is_share": is_share}


RETURN = Metric("return")
SUCCESS = Metric("success")


@dataclass(frozen=True)
class Scores:
    """A metric's value for each episode that has one."""

    metric: Metric
    values: dict[Entry, float]
    is_share: bool = False  # each value is 0 or 1, so a mean is the share of episodes with a 1
    unreported: frozenset[Entry] = frozenset()  # lack the flag or the series, and count as 0

    def of(self, entries: Iterable[Entry]) -> list[float]:
        return [self.values[entry] for entry in entries if entry in self.values]

    def goodness(self, entry: Entry) -> float:
        """The value with higher as better, and with NaN as the worst there is."""
        return statistics.nan_as_lowest(self.metric.sign * self.values[entry])

    def notes(self, entries: Sequence[Entry]) -> list[str]:
        return lacking_notes(
            self.metric.text,
            num_left_out=len(entries) - len(self.of(entries)),
            num_counted_as_0=len(self.unreported.intersection(entries)),
        )

    def figures(self, values: Sequence[float], is_share: bool) -> dict[str, Any]:
        return {
            **self.metric.to_dict(self.is_share),
            **vars(statistics.Estimate.of(values, is_share)),
            "iqm": statistics.interquartile_mean(values),
        }


def return_scores(entries: Iterable[Entry]) -> Scores:
    values = {entry: entry.episode_return for entry in entries}
    return Scores(RETURN, values, is_share=set(values.values()) == {0, 1})


def _success_scores(metric: Metric, values: dict[Entry, float], judged: list[Entry]) -> Scores:
    """Counts those of the judged episodes that say nothing of success as failed."""
    silent = [entry for entry in judged if entry not in values]
    is_share = set(values.values()) <= {0, 1}
    return Scores(metric, values | dict.fromkeys(silent, 0.0), is_share, frozenset(silent))


def indexed_success(entries: Sequence[Entry]) -> Scores:
    """Success in the evaluations for which the index holds it. No file is read."""
    values = {entry: float(entry.success) for entry in entries if entry.success is not None}
    reporting = {(entry.evaluation_id, entry.file) for entry in values}
    judged = [entry for entry in entries if (entry.evaluation_id, entry.file) in reporting]
    return _success_scores(SUCCESS, values, judged)


class _Reading(NamedTuple):
    """What a metric gives on one batch, by the positions of its episodes."""

    numbers: dict[str, dict[int, float]]  # for each series that the name matches
    recorded: list[int]  # the episodes whose record has the fields that the metric is about
    condition: Condition  # the metric as a condition, which knows the names that it has met


class _Reader:
    """Works out a metric and keeps its values, so that an episode of a growing run is read once."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.condition = Condition(metric.text)
        self.seen: set[Entry] = set()
        self._value = syntax.lone_value(metric.text)
        self._name = self._value if isinstance(self._value, Name) else None
        self.is_by_step = self._name is not None and self._name.is_by_step
        self._by_name: dict[str, dict[Entry, float]] = {}
        self._recorded: set[Entry] = set()

    def add(self, entries: Sequence[Entry], reading: _Reading) -> None:
        for name, values in reading.numbers.items():
            own = self._by_name.setdefault(name, {})
            own.update((entries[position], value) for position, value in values.items())
        self._recorded.update(entries[position] for position in reading.recorded)
        self.condition.learn_from(reading.condition)
        self.seen.update(entries)

    def scores(self, entries: Sequence[Entry], every: Sequence[Entry], loader: Loader) -> Scores:
        """The values of these entries. Raises if the metric means nothing for any of `every`."""
        if not self.condition.is_understood:
            check_names(self.condition, [e for e in every if e not in self.seen], loader)
        if not self.condition.is_understood or self.is_by_step:
            raise self._mistake(every, loader)
        found = self._found()
        values = {entry: found[entry] for entry in entries if entry in found}
        if self._value is None:
            return Scores(self.metric, values, is_share=True)
        if self._name is None:
            return Scores(self.metric, values)
        if self._name.text == "success":
            # Some envs say nothing of success unless there is one.
            reporting = {entry.env_id for entry in found}
            reporting.update(entry.env_id for entry in every if entry.success is not None)
            judged = [e for e in entries if e in self._recorded and e.env_id in reporting]
            return _success_scores(self.metric, values, judged)
        return self._with_absent_as_zero(self._name, values, entries)

    def _found(self) -> dict[Entry, float]:
        if self._name is not None and self._name.text in self._by_name:
            return self._by_name[self._name.text]
        if len(self._by_name) > 1:
            raise ValueError(f"That fits several: {listing(self._by_name, 8)}. Name one.")
        return next(iter(self._by_name.values()), {})

    def _with_absent_as_zero(
        self, name: Name, values: dict[Entry, float], entries: Sequence[Entry]
    ) -> Scores:
        """Fills in 0 for a flag that an env gives only when it is true, and for an empty sum."""
        is_flag = set(self._found().values()) <= {0, 1}
        absent = []
        if name.is_series and (is_flag or name.statistic == "sum"):
            absent = [entry for entry in entries if entry not in values and entry in self._recorded]
        values = values | dict.fromkeys(absent, 0.0)
        is_share = set(values.values()) == {0, 1} or (is_flag and bool(absent))
        return Scores(self.metric, values, is_share, frozenset(absent))

    def _mistake(self, every: Sequence[Entry], loader: Loader) -> ValueError:
        if self._name is not None:
            spelt, statistic = syntax.quoted(self._name.text), self._name.statistic
            example = _some_text(self._name, every, loader)
            if example is not None:
                subject = f"{statistic}({spelt})" if statistic in ("first", "last") else spelt
                return ValueError(
                    f"{spelt} is text, and a metric is a number. For a share of episodes, compare "
                    f"it: {subject} == {example!r}"
                )
            if self.condition.is_understood:
                return ValueError(
                    f"{spelt} has a value at each step. Write mean({spelt}) or max({spelt}), or a "
                    f"condition such as {spelt} > 0."
                )
        return self.condition.mistake(names_in(every, loader))


class MetricCache:
    """Works out metrics, and keeps the values of the latest `size`. Threads may share it."""

    def __init__(self, size: int | None = None) -> None:
        self._reader = functools.lru_cache(size)(_Reader)
        self._lock = threading.Lock()

    def scores(
        self,
        metrics: Sequence[Metric],
        entries: Sequence[Entry],
        every: Sequence[Entry],
        loader: Loader,
    ) -> list[Scores]:
        with self._lock:
            readers = list(map(self._reader, metrics))
            # One with a value at each step is a mistake, which its `scores` reports.
            _read_new([each for each in readers if not each.is_by_step], entries, loader)
            tracked = loader.track(readers, "Summing up statistics")
            return [reader.scores(entries, every, loader) for reader in tracked]


def _read_new(readers: Sequence[_Reader], entries: Sequence[Entry], loader: Loader) -> None:
    new = [entry for entry in entries if not all(entry in each.seen for each in readers)]
    if not new:
        return
    selection = selection_for([name for each in readers for name in each.condition.names], new)
    work = functools.partial(_read_batch, [reader.metric.text for reader in readers])
    for read, readings in loader.map(work, new, selection, "Measuring"):
        for reader, reading in zip(readers, readings, strict=True):
            reader.add(read, reading)


def _read_batch(texts: list[str], subjects: Subjects) -> list[_Reading]:
    return [_read(text, subjects) for text in texts]


def _read(text: str, subjects: Subjects) -> _Reading:
    condition, value = Condition(text), syntax.lone_value(text)
    holds = condition.judge(subjects).holds
    numbers: dict[str, dict[int, float]] = {}
    if value is None:
        numbers[""] = dict(enumerate(holds.astype(float).tolist()))
    else:
        for each in condition.values(value, subjects):
            if not each.is_text:
                floats = map(_as_float, each.values.tolist())
                numbers[each.name] = dict(zip(each.at.tolist(), floats, strict=True))
    # An episode whose infos were not recorded did not thereby avoid a collision.
    recorded = _recorded(condition, subjects)
    for name, values in numbers.items():
        numbers[name] = {position: values[position] for position in recorded if position in values}
    return _Reading(numbers, recorded, condition)


def _recorded(condition: Condition, subjects: Subjects) -> list[int]:
    if subjects.batch is None:
        return list(range(len(subjects)))
    heads = {name.text.split("/")[0] for name in condition.names if name.is_series}
    fields = [FIELD_OF[head] for head in heads if head in FIELD_OF]
    needs_success = any(name.text == "success" for name in condition.names)
    return [
        position
        for position, episode in enumerate(subjects.batch.episodes)
        if not (needs_success and episode.success is None and episode.infos is None)
        and all(getattr(episode, field) is not None for field in fields)
    ]


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:  # a Python int can be larger than any float
        return math.inf if number > 0 else -math.inf


def _some_text(name: Name, entries: Sequence[Entry], loader: Loader) -> str | None:
    """A text that the name stands for in a sample of the episodes, if there is one."""
    bare = Name(name.text, is_quoted=name.is_quoted)
    for subjects in loader.subjects(spread(entries), selection_for([bare]), None):
        found = subjects.read(bare)
        if found and all(each.is_text for each in found):
            return str(found[0].values[-1])
    return None
