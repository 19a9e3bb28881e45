"""The one way to pick episodes, which the readers and all commands share."""

import enum
import heapq
import math
import numbers
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

from rllib_tools.analysis.history import History, RunKey
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reading.catalog import Catalog, Entry, incidents_under
from rllib_tools.support.checks import listing
from rllib_tools.support.log import logger
from rllib_tools.support.paths import Readable, describe

T = TypeVar("T")
Iterations: TypeAlias = int | str | range | Iterable[int | str] | None
Trials: TypeAlias = str | Iterable[str] | None


class Track(Protocol):
    """Wraps a long loop, for a progress bar."""

    def __call__(self, items: Sequence[T], doing: str) -> Iterable[T]: ...


def untracked(items: Sequence[T], doing: str) -> Iterable[T]:
    return items


class NoMatchError(ValueError):
    pass


class Scope(enum.Enum):
    """Which evaluations count: those of the run as it stands, abandoned ones too, or all."""

    CURRENT = enum.auto()
    WITH_ABANDONED = enum.auto()
    STORED = enum.auto()


@dataclass(frozen=True)
class Query:
    """Filters, all of which must hold. One with several values takes any of them.

    Attributes:
        iterations: Numbers, ranges, or text: "5", "5-10", "first" or "last" (of each trial).
        ids: Episode ids, or their first characters.
        best, worst: Keeps only this many of the episodes that pass, by return.
        incidents: Whether to pick among the incidents. `Episodes` is opened with it.
    """

    trials: Sequence[str] = ()
    iterations: Sequence[int | range | str] = ()
    seeds: Sequence[int] = ()
    ids: Sequence[str] = ()
    best: int = 0
    worst: int = 0
    incidents: bool = False

    @classmethod
    def of(cls, iteration: Iterations, trial: Trials) -> "Query":
        """Reads the arguments of the Python functions, where an empty list picks nothing."""
        iterations, trials = _several(iteration), _several(trial)
        if not all(isinstance(each, numbers.Integral | str | range) for each in iterations):
            raise TypeError(
                f"iteration must be like 5, [5, 10], range(100) or 'last', not {iteration!r}."
            )
        if not all(isinstance(each, numbers.Integral | str) for each in trials):
            raise TypeError(f"trial must be like 'a1b2c_00000', not {trial!r}.")
        if (iteration is not None and not iterations) or (trial is not None and not trials):
            iterations = [range(0)]
        return cls([str(each) for each in trials], iterations)


def _several(value: Iterations) -> list[int | str | range]:
    if value is None:
        return []
    one = isinstance(value, str | range) or not isinstance(value, Iterable)
    return [value] if one else list(value)  # type: ignore[list-item,arg-type]


class Episodes:
    """The episodes under a path, each iteration of a run counted once.

    Of two evaluations at one iteration, as after a restore, the later counts. The earlier one's
    episodes can still be picked by their ids. So can those that a restore has abandoned, and by
    the number of their iteration.
    """

    def __init__(
        self,
        path: Readable,
        track: Track = untracked,
        *,
        strict: bool = False,
        incidents: bool = False,
    ) -> None:
        self.path = path
        self.track = track
        self._catalog = Catalog(
            path, strict=strict, incidents=incidents, track=lambda files: track(files, "Reading")
        )
        self.incidents = self._catalog.incidents
        history = History.of(self._catalog.entries)
        self._current = dict.fromkeys(history.current)
        self.abandoned = set(history.abandoned)
        self.num_superseded = len(history.superseded)
        self._names = _run_names({RunKey.of(entry) for entry in self._catalog.entries})

    def trial_of(self, entry: Entry) -> str:
        """The label or the trial's id; or the `run_id` where several runs have that id."""
        return self._names[RunKey.of(entry)]

    def pick(self, pick: Query, scope: Scope = Scope.CURRENT) -> list[Entry]:
        named = {int(str(each)) for each in pick.iterations if str(each).isdecimal()}
        counted = {
            *self._current,
            *(e for e in self.abandoned if scope is Scope.WITH_ABANDONED or e.iteration in named),
        }
        entries = [
            entry
            for entry in self._catalog.entries
            if (pick.ids or scope is Scope.STORED or entry in counted)
            and (not pick.trials or any(self._is_trial(entry, name) for name in pick.trials))
            and (not pick.seeds or entry.seed in pick.seeds)
            and (not pick.ids or (entry.episode_id or "").startswith(tuple(pick.ids)))
        ]
        by_trial: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_trial[self.trial_of(entry)].append(entry)
        entries = [e for own in by_trial.values() for e in self._at(own, pick.iterations)]
        if not entries:
            raise NoMatchError(
                f"No episode in {describe(self.path)} passes the filters. {self._contents()}"
            )
        self._catalog.check_whole(entries)
        if scope is Scope.CURRENT and self.abandoned.intersection(entries):
            logger.warning("Some of these episodes are of iterations that a restore abandoned.")
        if pick.best or pick.worst:
            extremes = heapq.nlargest(pick.best, entries, key=score) + heapq.nsmallest(
                pick.worst, entries, key=score
            )
            return list(dict.fromkeys(extremes))
        return entries

    def pick_one(self, pick: Query) -> Entry:
        """Of several that pass, the first of the latest evaluation, with a word about it.

        Of incidents it is the latest, which is the one that ended a run.
        """
        entries = self.pick(pick)
        if self.incidents:
            if len(entries) > 1:
                logger.info(
                    "%d incidents fit; this is the latest. For another, add --id.", len(entries)
                )
            return max(entries, key=lambda entry: entry.written_at or "")
        if len(entries) > 1:
            logger.info(
                "%d episodes fit; this is the first of the latest iteration. For another, add "
                "--iteration, --seed, --id, --best or --worst.",
                len(entries),
            )
        return max(entries, key=lambda entry: entry.iteration or 0)

    def incidents_beside(self, pick: Query) -> list[Entry]:
        """The incidents under the same path, of the trials that are asked for."""
        return [
            entry
            for entry in incidents_under(self.path)
            if not pick.trials or any(self._is_trial(entry, name) for name in pick.trials)
        ]

    def evaluations(self, entries: Iterable[Entry]) -> dict[tuple[str, int | None], list[Entry]]:
        """Groups entries by trial and iteration."""
        groups = defaultdict(list)
        for entry in entries:
            groups[self.trial_of(entry), entry.iteration].append(entry)
        return dict(groups)

    def load(
        self, entries: Sequence[Entry], doing: str | None = None, *, steps: bool = True
    ) -> Iterator[Episode]:
        return self._catalog.load(self.track(entries, doing) if doing else entries, steps=steps)

    def load_with_entries(
        self, entries: Sequence[Entry], doing: str
    ) -> Iterator[tuple[Entry, Episode]]:
        return self._catalog.load_with_entries(self.track(entries, doing))

    def before(self, entry: Entry) -> list[Entry]:
        """The episodes of the same evaluation with a lower index."""
        if entry.evaluation_id is None:
            return []
        own = (e for e in self._catalog.entries if e.evaluation_id == entry.evaluation_id)
        return [each for each in own if (each.index or 0) < (entry.index or 0)]

    def load_one(self, entry: Entry) -> Episode:
        for episode in self.load([entry]):
            return episode
        raise ValueError(f"{entry.file}, line {entry.line}, is damaged. Pick another episode.")

    def _is_trial(self, entry: Entry, name: str) -> bool:
        # Tune names a trial's folder <algorithm>_<env>_<trial id>_<parameters>_<time>.
        names = entry.trial, entry.run_id, entry.label, self._names.get(RunKey.of(entry))
        return name in names or f"_{entry.trial}_" in f"{name}_"

    def _contents(self) -> str:
        """Says what there is to pick from."""
        trials = dict.fromkeys(map(self.trial_of, self._current))
        iterations = sorted({e.iteration for e in self._current if e.iteration is not None})
        return f"Trials: {listing(trials)}. Iterations: {listing(iterations)}."

    def _at(self, entries: list[Entry], wanted: Sequence[int | range | str]) -> list[Entry]:
        if not wanted:
            return entries
        standing = [entry for entry in entries if entry in self._current] or entries
        present = [entry.iteration for entry in standing if entry.iteration is not None] or [0]
        spans = [_span(each, min(present), max(present)) for each in wanted]
        return [
            e for e in entries if e.iteration is not None and any(e.iteration in s for s in spans)
        ]


def score(entry: Entry) -> float:
    """The return, with NaN as the worst there is."""
    return -math.inf if math.isnan(entry.episode_return) else entry.episode_return


def _run_names(runs: set[RunKey]) -> dict[RunKey, str]:
    """A run's label, or the shortest of trial, id and folder that tells it from the others."""
    trials = Counter(run.label or run.trial for run in runs)
    ids = Counter((run.trial, run.run_id) for run in runs)
    folders = [run.folder for run in runs if run.folder]
    names = {}
    for run in runs:
        if run.label:
            names[run] = run.label if trials[run.label] == 1 else f"{run.label} ({run.run_id})"
        elif run.folder and ids[run.trial, run.run_id] > 1:
            names[run] = posixpath.relpath(run.folder, posixpath.commonpath(folders))
        else:
            names[run] = (run.run_id if trials[run.trial] > 1 else run.trial) or "default"
    return names


def _span(wanted: int | range | str, first: int, last: int) -> range:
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
    ends = [{"first": first, "last": last}.get(text, text) for text in found.groups(found[1])]
    return range(int(ends[0]), int(ends[1]) + 1)
