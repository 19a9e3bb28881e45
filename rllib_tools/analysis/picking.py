"""The one way to pick episodes, which all tables and commands share."""

import heapq
import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis.history import History, RunKey
from rllib_tools.episodes.catalog import Catalog, Entry
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reader import contents, is_trial
from rllib_tools.log import logger
from rllib_tools.paths import PathLike

# Wraps a long loop, for a progress bar. It gets the items and what is being done.
Track = Callable[[Sequence[Any], str], Iterable[Any]]


def untracked(items: Sequence[Any], doing: str) -> Iterable[Any]:
    return items


@dataclass(frozen=True)
class Pick:
    """Filters, all of which must hold. One with several values takes any of them.

    Attributes:
        iterations: Numbers, ranges, or text: "5", "5-10", "first" or "last" (of each trial).
        ids: Episode ids, or their first characters.
        best, worst: Keeps only this many of the episodes that pass, by return.
    """

    trials: Sequence[str] = ()
    iterations: Sequence[int | range | str] = ()
    seeds: Sequence[int] = ()
    ids: Sequence[str] = ()
    best: int = 0
    worst: int = 0


class Episodes:
    """The episodes under a path, each iteration of a run counted once.

    Of two evaluations at one iteration, as after a restore, the later counts. The earlier one's
    episodes can still be picked by their ids. So can those that a restore has abandoned, and by
    the number of their iteration.
    """

    def __init__(self, path: PathLike, track: Track = untracked) -> None:
        self.path = path
        self.track = track
        self._catalog = Catalog(path, track=lambda files: track(files, "Reading"))
        history = History.of(self._catalog.entries)
        self._current = history.current
        self.abandoned = set(history.abandoned)
        self.num_superseded = len(history.superseded)
        self._catalog.check_whole(self._current)
        self._names = _run_names({RunKey.of(entry) for entry in self._catalog.entries})

    def trial_of(self, entry: Entry) -> str:
        """The trial's id; or the `run_id` where several runs have that id."""
        return self._names[RunKey.of(entry)]

    def pick(self, pick: Pick, *, with_abandoned: bool = False) -> list[Entry]:
        named = {int(str(each)) for each in pick.iterations if str(each).isdecimal()}
        counted = {
            *self._current,
            *(e for e in self.abandoned if with_abandoned or e.iteration in named),
        }
        entries = [
            entry
            for entry in self._catalog.entries
            if (pick.ids or entry in counted)
            and (not pick.trials or any(self._is_trial(entry, name) for name in pick.trials))
            and (not pick.seeds or entry.seed in pick.seeds)
            and (not pick.ids or (entry.episode_id or "").startswith(tuple(pick.ids)))
        ]
        by_trial: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_trial[self.trial_of(entry)].append(entry)
        entries = [e for own in by_trial.values() for e in self._at(own, pick.iterations)]
        if not entries:
            raise ValueError(
                f"No episode in {self.path} passes the filters. {contents(self._current)}"
            )
        if not with_abandoned and self.abandoned.intersection(entries):
            logger.warning("Some of these episodes are of iterations that a restore abandoned.")
        if pick.best or pick.worst:
            extremes = heapq.nlargest(pick.best, entries, key=score) + heapq.nsmallest(
                pick.worst, entries, key=score
            )
            return list(dict.fromkeys(extremes))
        return entries

    def pick_one(self, pick: Pick) -> Entry:
        """Of several that pass, the first of the latest evaluation, with a word about it."""
        entries = self.pick(pick)
        if len(entries) > 1:
            logger.info(
                "%d episodes fit; this is the first of the latest iteration. For another, add "
                "--iteration, --seed, --id, --best or --worst.",
                len(entries),
            )
        return max(entries, key=lambda entry: entry.iteration or 0)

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

    def load_one(self, entry: Entry) -> Episode:
        for episode in self.load([entry]):
            return episode
        raise ValueError(f"{entry.file}, line {entry.line}, is damaged. Pick another episode.")

    def _is_trial(self, entry: Entry, name: str) -> bool:
        return is_trial(entry, name) or name == self.trial_of(entry)

    def _at(self, entries: list[Entry], wanted: Sequence[int | range | str]) -> list[Entry]:
        if not wanted:
            return entries
        standing = [entry for entry in entries if entry not in self.abandoned] or entries
        present = [entry.iteration for entry in standing if entry.iteration is not None] or [0]
        spans = [_span(each, min(present), max(present)) for each in wanted]
        return [
            e for e in entries if e.iteration is not None and any(e.iteration in s for s in spans)
        ]


def score(entry: Entry) -> float:
    """The return, with NaN as the worst there is."""
    return -math.inf if math.isnan(entry.episode_return) else entry.episode_return


def _run_names(runs: set[RunKey]) -> dict[RunKey, str]:
    """The shortest of trial, id and folder that tells each run from the others."""
    trials, ids = Counter(run.trial for run in runs), Counter(run[:2] for run in runs)
    folders = [run.folder for run in runs if run.folder]
    names = {}
    for run in runs:
        if run.folder and ids[run[:2]] > 1:
            names[run] = posixpath.relpath(run.folder, posixpath.commonpath(folders))
        else:
            names[run] = (run.run_id if trials[run.trial] > 1 else run.trial) or "default"
    return names


def _span(wanted: int | range | str, first: int, last: int) -> range:
    if isinstance(wanted, range):
        return wanted
    end = r"(\d+|first|last)"
    found = re.fullmatch(rf"{end}(?:(?:-|:|\.\.){end})?", str(wanted))
    if found is None:
        raise ValueError(
            f"An iteration is a number, a range such as 5-10, first or last, not {wanted!r}."
        )
    ends = [{"first": first, "last": last}.get(text, text) for text in found.groups(found[1])]
    return range(int(ends[0]), int(ends[1]) + 1)
