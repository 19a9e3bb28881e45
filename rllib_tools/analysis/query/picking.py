"""The one way to pick episodes, which the readers and all commands share."""

import copy
import enum
import functools
import heapq
import itertools
import numbers
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.query.copies import Copies
from rllib_tools.analysis.query.history import left_behind
from rllib_tools.analysis.query.loading import Loader
from rllib_tools.analysis.query.metrics import (
    RETURN,
    SUCCESS,
    Metric,
    MetricCache,
    Scores,
    indexed_success,
    return_scores,
)
from rllib_tools.analysis.query.players import Player, count_unreported_failures
from rllib_tools.analysis.query.sweep import Sweep
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.search import Picked, search, step_doubts, unseen_texts
from rllib_tools.episodes.codec.record import WHOLE, Parts
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reading.catalog import Catalog, Scanner
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.finding import open_runs
from rllib_tools.runs.run import Run, Runs
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped
from rllib_tools.support.log import logger
from rllib_tools.support.paths import Readable, describe
from rllib_tools.support.progress import ProgressLine, Track

Iterations: TypeAlias = int | str | range | Iterable[int | str] | None
Trials: TypeAlias = str | Iterable[str] | None


class NoMatchError(ValueError):
    """No episode passes the filters."""


class Scope(enum.Enum):
    """Which evaluations count: those of the run as it stands, abandoned ones too, or all."""

    CURRENT = enum.auto()
    WITH_ABANDONED = enum.auto()
    STORED = enum.auto()


@dataclass(frozen=True)
class Query:
    """Filters, all of which must hold. One with several values takes any of them."""

    trials: Sequence[str] = ()
    iterations: Sequence[int | range | str] = ()  # as text: "5", "5-10", "first" or "last"
    seeds: Collection[int] = ()
    ids: Sequence[str] = ()  # or their first characters
    best: int = 0  # keeps only this many of those that pass, by the metric. So does `worst`
    worst: int = 0
    incidents: bool = False  # `Episodes` is opened with this, `player` and `metric`
    player: Player | None = None
    where: str | None = None
    metric: Metric = RETURN
    parallel: bool = False  # whether much reading may be spread over new processes

    def __post_init__(self) -> None:
        if self.where is not None:
            if not isinstance(self.where, str):
                raise TypeError(f"where must be text like 'info/speed > 3', not {self.where!r}.")
            syntax.parse(self.where)  # so that a mistake shows before any file is read

    @property
    def picked_by(self) -> str | None:
        """The option that keeps only some episodes of an evaluation, if one does."""
        if self.where is not None:
            return f"--where {shlex.quote(self.where)}"
        flags = ("--best", "--worst", "--seed", "--id")
        given = (self.best, self.worst, self.seeds, self.ids)
        return " and ".join(itertools.compress(flags, given)) or None

    @classmethod
    def of(cls, iteration: Iterations, trial: Trials, where: str | None) -> "Query":
        """Reads the arguments of the Python functions, where an empty list picks nothing."""
        iterations, trials = several(iteration), several(trial)
        if not all(isinstance(each, numbers.Integral | str | range) for each in iterations):
            raise TypeError(
                f"iteration must be like 5, [5, 10], range(100) or 'last', not {iteration!r}."
            )
        if not all(isinstance(each, numbers.Integral | str) for each in trials):
            raise TypeError(f"trial must be like 'a1b2c_00000', not {trial!r}.")
        if (iteration is not None and not iterations) or (trial is not None and not trials):
            iterations = [range(0)]
        return cls([str(each) for each in trials], iterations, where=where)


def several(value: Any) -> list[Any]:
    """The values of an option that takes one, a list of them, or None."""
    if value is None:
        return []
    if isinstance(value, str | range) or not isinstance(value, Iterable):
        return [value]
    return list(value)


class Episodes:
    """The episodes under a path, each iteration of a run counted once.

    Of two evaluations at one iteration, as after a restore, the later counts. The earlier one's
    episodes can still be picked by their ids. So can those that a restore has abandoned, and by
    the number of their iteration. It can take the `runs` that were opened with its scanner already,
    and the `cache` of an earlier index of this path.
    """

    def __init__(
        self,
        path: Readable,
        track: Track | None = None,
        *,
        strict: bool = False,
        incidents: bool = False,
        player: Player | None = None,
        metric: Metric = RETURN,
        scanner: Scanner | None = None,
        runs: Runs | None = None,
        cache: MetricCache | None = None,
        may_spawn: bool = False,
    ) -> None:
        self.path = path
        self.player = player
        self.metric = metric
        self.track = track or ProgressLine()
        scanner = scanner or Scanner()
        self.catalog = Catalog(
            path,
            strict=strict,
            incidents=incidents,
            track=lambda f: self.track(f, "Reading files"),
            scanner=scanner,
        )
        self.loader = Loader(self.catalog.complain, self.track, may_spawn)
        self._cache = cache or MetricCache()
        self.incidents = self.catalog.incidents
        self.stored = self.catalog.entries
        self.copies = Copies(self.stored, self.loader)
        count_unreported_failures(self.stored)
        self._without_player = player.take_returns(self.stored) if player else set()
        self.runs = runs or open_runs(path, scanner, only_incidents=self.incidents)
        self.sweep = Sweep(self.runs)
        if any(run.stints[1:] for run in self.runs):  # a continuation may have another trial id
            self.stored.sort(
                key=lambda e: (self.runs.of(e).stints[0].key.trial or "", e.order()[1:])
            )
        self.superseded, self.abandoned = left_behind(self.stored, self.runs)
        behind = self.abandoned.union(self.superseded)
        self._current = dict.fromkeys(entry for entry in self.stored if entry not in behind)

    @functools.cached_property
    def _places(self) -> dict[Entry, tuple[int, int]]:
        runs: dict[Run, int] = {}
        return {
            entry: (runs.setdefault(self.runs.of(entry), place), place)
            for place, entry in enumerate(self.stored)
        }

    def trial_of(self, entry: Entry) -> str:
        """The name of an entry's run: its label, its trial's id, its folder or its `run_id`."""
        return self.runs.of(entry).name

    def pick(self, pick: Query, scope: Scope = Scope.CURRENT) -> list[Entry]:
        """The entries that pass the filters. Raises `NoMatchError` if none does."""
        return list(self.pick_with_steps(pick, scope))

    def pick_with_steps(self, pick: Query, scope: Scope = Scope.CURRENT) -> Picked:
        """Like `pick`, with the first step at which each episode met a condition on steps."""
        entries = self._by_summary(pick, scope)
        self.catalog.check_whole(entries)
        absent = self._without_player.intersection(entries)
        if absent:
            logger.warning("%d episodes lack the %s, and are left out.", len(absent), self.player)
            entries = [entry for entry in entries if entry not in absent]
        if not entries:
            raise NoMatchError(
                f"No episode in {describe(self.path)} passes the filters. {self._contents()}"
            )
        picked: Picked = dict.fromkeys(entries)
        if pick.where is not None:
            picked = self._search(pick.where, entries)
            if not picked:
                none = f"None of the {len(entries):,} episodes meets `{pick.where}`."
                raise NoMatchError(
                    " ".join([none, *unseen_texts(pick.where, entries, self.loader)])
                )
        if scope is Scope.CURRENT and self.abandoned.intersection(picked):
            logger.warning("Some of these episodes are of iterations that a restore abandoned.")
        if pick.best or pick.worst:
            return {entry: picked[entry] for entry in self._extremes(list(picked), pick)}
        return picked

    def _search(self, where: str, entries: Sequence[Entry]) -> Picked:
        try:
            return search(where, entries, self.stored, self.loader)
        except syntax.UnknownNameError as error:
            if self.incidents or not any(run.incidents for run in self.runs):
                raise
            hint = "The incidents were not searched. For those, add --incidents."
            raise ValueError(f"{error} {hint}") from error

    def _extremes(self, entries: list[Entry], pick: Query) -> list[Entry]:
        scores = self.scores(entries)
        judged = [entry for entry in entries if entry in scores.values]
        if not judged:
            raise NoMatchError(f"None of the {len(entries):,} episodes has {self.metric.text}.")
        if len(judged) < len(entries):
            logger.warning(scores.notes(entries)[0])
        best = heapq.nlargest(pick.best, judged, key=scores.goodness)
        worst = heapq.nsmallest(pick.worst, judged, key=scores.goodness)
        return [*best, *worst]

    def scores(self, entries: Sequence[Entry], metric: Metric | None = None) -> Scores:
        """Works out a metric for these episodes, by default the one that this was opened with."""
        metric = metric or self.metric
        return return_scores(entries) if metric.is_return else self.scores_by([metric], entries)[0]

    def scores_by(self, metrics: Sequence[Metric], entries: Sequence[Entry]) -> list[Scores]:
        return self._cache.scores(metrics, entries, self.stored, self.loader)

    def judged_by(self, metric: Metric) -> "Episodes":
        other = copy.copy(self)
        other.metric = metric
        return other

    def success(self, entries: Sequence[Entry]) -> Scores | None:
        """Each episode's success, or None if the env reports none.

        The index of older files lacks it, so the infos of the best and the worst are looked at.
        """
        if all(entry.success is None for entry in (*entries, *self.stored)):
            extremes = [max(entries, key=score), min(entries, key=score)]
            if all(each.success is None for each in self.load(extremes, parts=Parts(("infos",)))):
                return None
        return self.scores(entries, SUCCESS)

    def quick_success(self, entries: Sequence[Entry]) -> Scores | None:
        """Each episode's success if the index knows that the env reports it, and else None.

        Files are read only for an evaluation with no success in the index. All its episodes may
        have failed, in an env that reports only successes.
        """
        if all(entry.success is None for entry in self.stored):
            return None
        indexed = indexed_success(entries)
        rest = [entry for entry in entries if entry not in indexed.values]
        if not rest:
            return indexed
        read = self.scores(rest, SUCCESS)
        values = indexed.values | read.values
        is_share = set(values.values()) <= {0, 1}
        return Scores(SUCCESS, values, is_share, indexed.unreported | read.unreported)

    def step_doubts(self, entries: Sequence[Entry]) -> list[str]:
        """Warns if the metric is a condition that one step meets, but may be meant for all.

        As a cost, any one step is what is meant.
        """
        if self.metric.lower_is_better or syntax.lone_value(self.metric.text) is not None:
            return []
        return list(map(text.cell, step_doubts(self.metric.text, entries, self.loader)))

    def zero_sum_notes(self, entries: Sequence[Entry]) -> list[str]:
        if self.player is not None or not self.metric.is_return:
            return []
        own = [agent.episode_return for entry in entries for agent in entry.agents or ()]
        if not own or statistics.all_equal(own):
            return []
        # Each reward may have been rounded to float32.
        size = 1e6 * max(map(abs, own))
        if not statistics.all_equal([entry.episode_return for entry in entries], size):
            return []
        names = listing(dict.fromkeys(a.name for entry in entries for a in entry.agents or ()), 6)
        return [
            "The agents' returns add up to the same in every episode, so their sum says nothing. "
            f"Add --agent with one of {text.cell(names)}, or --module."
        ]

    def pick_one(self, pick: Query) -> tuple[Entry, int | None]:
        """Picks one episode. Of several that pass, it is the first of the latest evaluation.

        Of incidents it is the latest, which is the one that ended a run.
        """
        picked = self.pick_with_steps(pick)
        if self.incidents:
            entry = max(picked, key=lambda entry: entry.written_at or "")
            word = "%d incidents fit; this is the latest. For another, add --id."
        else:
            entry = max(picked, key=lambda entry: entry.iteration or 0)
            word = (
                "%d episodes fit; this is the first of the latest iteration. For another, add "
                "--iteration, --seed, --id, --best or --worst."
            )
        if len(picked) > 1:
            logger.info(word, len(picked))
        return entry, picked[entry]

    def _by_summary(self, pick: Query, scope: Scope) -> list[Entry]:
        entries = self.sweep.of_trials(self._in_scope(pick, scope), pick.trials)
        if pick.seeds:
            entries = [entry for entry in entries if entry.seed in pick.seeds]
        if pick.ids:
            entries = [e for e in entries if (e.episode_id or "").startswith(tuple(pick.ids))]
        by_trial = grouped(entries, self.trial_of)
        return [entry for own in by_trial.values() for entry in self._at(own, pick.iterations)]

    def _in_scope(self, pick: Query, scope: Scope) -> list[Entry]:
        if pick.ids or scope is Scope.STORED:
            return self.stored
        abandoned = self.abandoned
        if scope is Scope.CURRENT:
            named = {int(str(each)) for each in pick.iterations if str(each).isdecimal()}
            abandoned = {entry for entry in abandoned if entry.iteration in named}
        return [entry for entry in self.stored if entry in self._current or entry in abandoned]

    def evaluations(self, entries: Iterable[Entry]) -> dict[tuple[str, int | None], list[Entry]]:
        """Groups entries by trial and iteration, in that order, however they were picked."""
        in_order = sorted(entries, key=self._places.__getitem__)
        return grouped(in_order, lambda entry: (self.trial_of(entry), entry.iteration))

    def load(
        self, entries: Sequence[Entry], doing: str | None = None, parts: Parts = WHOLE
    ) -> Iterator[Episode]:
        """Reads these episodes one at a time, and passes over a damaged one with a warning."""
        return (episode for _, episode in self.loader.load(entries, doing, parts))

    def load_each(
        self, entries: Sequence[Entry], doing: str | None = None, parts: Parts = WHOLE
    ) -> Iterator[Episode]:
        """Like `load`, but a damaged episode is an error, so that there is one for each entry."""
        loaded = self.loader.load(entries, doing, parts)
        for entry in entries:
            read, episode = next(loaded, (None, None))
            if read is not entry or episode is None:
                raise ValueError(
                    f"{entry.file}, line {entry.line}, is damaged. Pick another episode."
                )
            yield episode

    def before(self, entry: Entry) -> list[Entry]:
        if entry.evaluation_id is None:
            return []
        own = (e for e in self.stored if e.evaluation_id == entry.evaluation_id)
        return [each for each in own if (each.index or 0) < (entry.index or 0)]

    def load_one(self, entry: Entry, parts: Parts = WHOLE) -> Episode:
        return next(self.load_each([entry], parts=parts))

    def _contents(self) -> str:
        trials = dict.fromkeys(map(self.trial_of, self._current))
        iterations = sorted({e.iteration for e in self._current if e.iteration is not None})
        contents = f"Trials: {listing(trials)}. Iterations: {listing(iterations)}."
        if self.sweep.differing:
            examples = {(e.file, e.params_digest): e for e in self._current}.values()
            values = (f"{k}={v}" for e in examples for k, v in self.sweep.shown_of(e).items())
            contents += f" Parameters: {listing(sorted(set(values)))}."
        return contents

    def _at(self, entries: list[Entry], wanted: Sequence[int | range | str]) -> list[Entry]:
        is_one_evaluation = all(entry.iteration is None for entry in entries)
        if not wanted or (is_one_evaluation and all(each in ("first", "last") for each in wanted)):
            return entries
        entries = [entry for entry in entries if entry.iteration is not None]
        standing = [entry for entry in entries if entry in self._current] or entries
        present = [entry.iteration for entry in standing] or [0]
        spans = [span_of(each, min(present), max(present)) for each in wanted]
        return [entry for entry in entries if any(entry.iteration in span for span in spans)]


def score(entry: Entry) -> float:
    """The return, with NaN as the worst there is."""
    return statistics.nan_as_lowest(entry.episode_return)


def span_of(wanted: int | range | str, first: int, last: int) -> range:
    """The iterations that a value of `--iteration` means in a run from `first` to `last`."""
    if isinstance(wanted, range):
        return wanted
    if not isinstance(wanted, str):
        return range(wanted, wanted + 1)
    end = r"(\d+|first|last)"
    found = re.fullmatch(rf"{end}(?:(?:-|:|\.\.){end})?", str(wanted))
    if found is None:
        raise ValueError(
            f"An iteration is a number, a range such as 5-10, first or last, not {wanted!r}."
        )
    words = {"first": first, "last": last}
    start, stop = (int(words.get(word, word)) for word in found.groups(default=found[1]))
    return range(start, stop + 1)
