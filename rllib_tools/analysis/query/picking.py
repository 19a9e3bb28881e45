"""The one way to pick episodes, which the readers and all commands share."""

import enum
import fnmatch
import functools
import heapq
import itertools
import math
import numbers
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rllib_tools.analysis.query.history import History, RunKey
from rllib_tools.analysis.query.players import Player
from rllib_tools.analysis.query.sweep import Sweep
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.search import Picked, search
from rllib_tools.episodes.codec.record import WHOLE, Parts
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.catalog import Catalog, Scanner, incidents_under
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.joined import JoinedEpisodes
from rllib_tools.support.checks import listing
from rllib_tools.support.log import logger
from rllib_tools.support.paths import Readable, describe
from rllib_tools.support.progress import ProgressLine, Track

Iterations: TypeAlias = int | str | range | Iterable[int | str] | None
Trials: TypeAlias = str | Iterable[str] | None


# About how much is read into one batch.
_BATCH_BYTES = 2**20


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
        incidents, player: Whether to pick among the incidents, and whose return counts.
            `Episodes` is opened with these.
        where: A condition, as text.
    """

    trials: Sequence[str] = ()
    iterations: Sequence[int | range | str] = ()
    seeds: Sequence[int] = ()
    ids: Sequence[str] = ()
    best: int = 0
    worst: int = 0
    incidents: bool = False
    player: Player | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        if self.where is not None:
            if not isinstance(self.where, str):
                raise TypeError(f"where must be text like 'info/speed > 3', not {self.where!r}.")
            syntax.parse(self.where)  # so that a mistake shows before any file is read

    @classmethod
    def of(cls, iteration: Iterations, trial: Trials, where: str | None) -> "Query":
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
        return cls([str(each) for each in trials], iterations, where=where)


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
        track: Track | None = None,
        *,
        strict: bool = False,
        incidents: bool = False,
        player: Player | None = None,
        scanner: Scanner | None = None,
    ) -> None:
        self.path = path
        self.player = player
        self.track = track or ProgressLine()
        self._catalog = Catalog(
            path,
            strict=strict,
            incidents=incidents,
            track=lambda f: self.track(f, "Reading files"),
            scanner=scanner,
        )
        self.incidents = self._catalog.incidents
        self.stored = self._catalog.entries
        self._without_player = player.take_returns(self.stored) if player else set()
        history = History.of(self.stored)
        self._current = dict.fromkeys(history.current)
        self.abandoned = set(history.abandoned)
        self.num_superseded = len(history.superseded)
        names = _run_names(set(history.runs.values()))
        self._names = {entry: names[run] for entry, run in history.runs.items()}

    @functools.cached_property
    def sweep(self) -> Sweep:
        return Sweep(self.stored)

    def trial_of(self, entry: Entry) -> str:
        """The label or the trial's id; or the `run_id` where several runs have that id."""
        return self._names[entry]

    def pick(self, pick: Query, scope: Scope = Scope.CURRENT) -> list[Entry]:
        return list(self.pick_with_steps(pick, scope))

    def pick_with_steps(self, pick: Query, scope: Scope = Scope.CURRENT) -> Picked:
        entries = self._by_summary(pick, scope)
        self._catalog.check_whole(entries)
        if absent := self._without_player.intersection(entries):
            logger.warning("%d episodes lack the %s, and are left out.", len(absent), self.player)
            entries = [entry for entry in entries if entry not in absent]
        if not entries:
            raise NoMatchError(
                f"No episode in {describe(self.path)} passes the filters. {self._contents()}"
            )
        picked: Picked = dict.fromkeys(entries)
        if pick.where is not None:
            picked = search(pick.where, entries, self.stored, self.batches)
            if not picked:
                raise NoMatchError(f"None of the {len(entries):,} episodes meets `{pick.where}`.")
        if scope is Scope.CURRENT and self.abandoned.intersection(picked):
            logger.warning("Some of these episodes are of iterations that a restore abandoned.")
        if pick.best or pick.worst:
            best = heapq.nlargest(pick.best, picked, key=score)
            worst = heapq.nsmallest(pick.worst, picked, key=score)
            return {entry: picked[entry] for entry in (*best, *worst)}
        return picked

    def pick_one(self, pick: Query) -> tuple[Entry, int | None]:
        """Of several that pass, the first of the latest evaluation, with a word about it.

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
        entries = self.stored
        if not (pick.ids or scope is Scope.STORED):
            named = {int(str(each)) for each in pick.iterations if str(each).isdecimal()}
            also = {e for e in self.abandoned if scope is not Scope.CURRENT or e.iteration in named}
            entries = [entry for entry in entries if entry in self._current or entry in also]
        by_trial: dict[str, list[Entry]] = defaultdict(list)
        for entry in self._of_trials(entries, pick.trials):
            if (not pick.seeds or entry.seed in pick.seeds) and (
                not pick.ids or (entry.episode_id or "").startswith(tuple(pick.ids))
            ):
                by_trial[self._names[entry]].append(entry)
        return [e for own in by_trial.values() for e in self._at(own, pick.iterations)]

    def incidents_beside(self, pick: Query) -> list[Entry]:
        """The incidents under the same path, of the trials that are asked for."""
        runs = {entry.run_id for entry in self._of_trials(self.stored, pick.trials)}
        kept = incidents_under(self.path)
        return [entry for entry in kept if not pick.trials or entry.run_id in runs]

    def evaluations(self, entries: Iterable[Entry]) -> dict[tuple[str, int | None], list[Entry]]:
        """Groups entries by trial and iteration."""
        groups = defaultdict(list)
        for entry in entries:
            groups[self.trial_of(entry), entry.iteration].append(entry)
        return dict(groups)

    def load(
        self, entries: Sequence[Entry], doing: str | None = None, parts: Parts = WHOLE
    ) -> Iterator[Episode]:
        return (episode for _, episode in self.load_with_entries(entries, doing, parts))

    def load_with_entries(
        self, entries: Sequence[Entry], doing: str | None, parts: Parts = WHOLE
    ) -> Iterator[tuple[Entry, Episode]]:
        return self._catalog.load(self.track(entries, doing) if doing else entries, parts)

    def batches(
        self, entries: Sequence[Entry], selection: Selection, doing: str | None
    ) -> Iterator[tuple[list[Entry], JoinedEpisodes]]:
        """Decodes only the fields that the selection is about."""
        loaded = self.load_with_entries(entries, doing, Parts.of(selection))
        for _, alike in itertools.groupby(loaded, lambda each: each[1].agents is None):
            waiting: dict[Entry, Episode] = {}
            size = 0
            for entry, episode in alike:
                waiting[entry] = episode
                size += entry.size + getattr(episode.observations, "nbytes", 0)
                if size >= _BATCH_BYTES:
                    yield list(waiting), JoinedEpisodes.of(list(waiting.values()), selection)
                    waiting, size = {}, 0
            if waiting:
                yield list(waiting), JoinedEpisodes.of(list(waiting.values()), selection)

    def before(self, entry: Entry) -> list[Entry]:
        """The episodes of the same evaluation with a lower index."""
        if entry.evaluation_id is None:
            return []
        own = (e for e in self.stored if e.evaluation_id == entry.evaluation_id)
        return [each for each in own if (each.index or 0) < (entry.index or 0)]

    def load_one(self, entry: Entry, parts: Parts = WHOLE) -> Episode:
        for episode in self.load([entry], parts=parts):
            return episode
        raise ValueError(f"{entry.file}, line {entry.line}, is damaged. Pick another episode.")

    def _of_trials(self, entries: list[Entry], wanted: Sequence[str]) -> list[Entry]:
        if not wanted:
            return entries

        def key(entry: Entry) -> object:
            return self._names[entry], entry.file, entry.params_digest

        examples = {key(entry): entry for entry in entries}
        fitting = set()
        for name in wanted:
            # A label from `evaluate --vary` may look like a value, or hold a `*`.
            for fits in (self._is_called, self._fits):
                if found := {own for own, entry in examples.items() if fits(entry, name)}:
                    fitting |= found
                    break
        return [entry for entry in entries if key(entry) in fitting]

    def _names_of(self, entry: Entry) -> list[str]:
        folder = posixpath.basename(entry.file.run_folder)
        return [
            n for n in (entry.trial, entry.run_id, entry.label, self._names[entry], folder) if n
        ]

    def _is_called(self, entry: Entry, name: str) -> bool:
        # Tune names a trial's folder <algorithm>_<env>_<trial id>_<parameters>_<time>.
        return name.rstrip("/") in self._names_of(entry) or f"_{entry.trial}_" in f"{name}_"

    def _fits(self, entry: Entry, pattern: str) -> bool:
        by_name = any(fnmatch.fnmatchcase(name, pattern) for name in self._names_of(entry))
        return by_name or ("=" in pattern and self.sweep.has(entry, pattern))

    def _contents(self) -> str:
        """Says what there is to pick from."""
        trials = dict.fromkeys(map(self.trial_of, self._current))
        iterations = sorted({e.iteration for e in self._current if e.iteration is not None})
        contents = f"Trials: {listing(trials)}. Iterations: {listing(iterations)}."
        if self.sweep.differing:
            examples = {(e.file, e.params_digest): e for e in self._current}.values()
            values = (f"{k}={v}" for e in examples for k, v in self.sweep.shown_of(e).items())
            contents += f" Parameters: {listing(sorted(set(values)))}."
        return contents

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
