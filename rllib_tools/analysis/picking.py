"""The one way to pick episodes, which all tables and commands share."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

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
    episodes can still be picked by their ids.
    """

    def __init__(self, path: PathLike, track: Track = untracked) -> None:
        self.path = path
        self.track = track
        self._catalog = Catalog(path, track=lambda files: track(files, "Reading"))
        latest = {_slot(entry): entry.evaluation_id for entry in self._catalog.entries}
        self._current = [e for e in self._catalog.entries if latest[_slot(e)] == e.evaluation_id]
        self.num_superseded = len(self._catalog.entries) - len(self._current)
        self._catalog.check_whole(self._current)
        self._runs: dict[str | None, set[str | None]] = defaultdict(set)
        for entry in self._current:
            self._runs[entry.trial].add(entry.run_id)

    def trial_of(self, episode: Entry | Episode) -> str:
        """The trial's id; or the `run_id` where several plain loops share a folder."""
        name = episode.run_id if len(self._runs[episode.trial]) > 1 else episode.trial
        return name or "default"

    def pick(self, pick: Pick) -> list[Entry]:
        entries = self._catalog.entries if pick.ids else self._current
        entries = [
            entry
            for entry in entries
            if (not pick.trials or any(is_trial(entry, name) for name in pick.trials))
            and (not pick.seeds or entry.seed in pick.seeds)
            and (not pick.ids or (entry.episode_id or "").startswith(tuple(pick.ids)))
        ]
        by_trial: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_trial[self.trial_of(entry)].append(entry)
        entries = [e for own in by_trial.values() for e in _at_iterations(own, pick.iterations)]
        if not entries:
            raise ValueError(
                f"No episode in {self.path} passes the filters. {contents(self._current)}"
            )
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

    def load_one(self, entry: Entry) -> Episode:
        for episode in self.load([entry]):
            return episode
        raise ValueError(f"{entry.file}, line {entry.line}, is damaged. Pick another episode.")


def score(entry: Entry) -> float:
    """The return, with NaN as the worst there is."""
    return -math.inf if math.isnan(entry.episode_return) else entry.episode_return


def _slot(entry: Entry) -> tuple[Any, ...]:
    return entry.trial, entry.run_id, entry.iteration, entry.evaluation_id is None


def _at_iterations(entries: list[Entry], wanted: Sequence[int | range | str]) -> list[Entry]:
    if not wanted:
        return entries
    present = [entry.iteration for entry in entries if entry.iteration is not None] or [0]
    spans = [_span(each, min(present), max(present)) for each in wanted]
    return [e for e in entries if e.iteration is not None and any(e.iteration in s for s in spans)]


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
