"""Reads the steps of many episodes a batch at a time, on several cores if that is worth it."""

import gc
import itertools
import math
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from rllib_tools.analysis.query.where.subjects import Subjects
from rllib_tools.episodes.codec.record import WHOLE, Parts
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import FIELD_OF, Selection
from rllib_tools.episodes.reading.catalog import load
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import GROUPS
from rllib_tools.episodes.series.joined import JoinedEpisodes
from rllib_tools.support.grouping import batched
from rllib_tools.support.progress import Track, untracked

T = TypeVar("T")

# About how much is read into one batch.
_BATCH_BYTES = 2**20
# With less to read than this, a process takes longer to start than it saves.
_BYTES_FOR_A_PROCESS = 2**24
_MAX_PROCESSES = 8
# Several, so that no process waits long for the others. Few, since a compressed file is
# decompressed from its start for each part that begins within it.
_PARTS_FOR_A_PROCESS = 6


@dataclass(frozen=True)
class Loader:
    complain: Callable[[str], None]  # told of each episode that cannot be read, and is passed over
    track: Track = untracked
    # Whether to start processes for a large query. Only the commands allow it: a new process
    # imports the main module, which would run a user's script again.
    may_spawn: bool = False

    def load(
        self, entries: Sequence[Entry], doing: str | None = None, parts: Parts = WHOLE
    ) -> Iterator[tuple[Entry, Episode]]:
        """Yields each entry with its episode. With `doing`, it shows its progress."""
        tracked = self.track(entries, doing) if doing else entries
        for entry, episode in zip(tracked, load(entries, parts, self.complain), strict=True):
            if episode is not None:
                yield entry, episode

    def batches(
        self, entries: Sequence[Entry], selection: Selection, doing: str | None
    ) -> Iterator[tuple[list[Entry], JoinedEpisodes]]:
        """Yields a few episodes at a time, with only the fields that the selection is about."""
        parts = Parts.of(selection)
        groups = [group for group in GROUPS if FIELD_OF[group] in parts.fields]
        loaded = self.load(entries, doing, parts)
        for _, alike in itertools.groupby(loaded, lambda each: each[1].agents is None):
            for batch in map(dict, batched(alike, _size_of, _BATCH_BYTES)):
                yield list(batch), JoinedEpisodes.of(list(batch.values()), selection, groups)

    def subjects(
        self, entries: Sequence[Entry], selection: Selection | None, doing: str | None
    ) -> Iterator[Subjects]:
        """Yields batches for a condition to judge. Without a selection, no file is read."""
        if selection is None:
            yield Subjects(entries)
            return
        for read, joined in self.batches(entries, selection, doing):
            yield Subjects(read, joined)

    def map(
        self,
        work: Callable[[Subjects], T],
        entries: Sequence[Entry],
        selection: Selection | None,
        doing: str,
    ) -> Iterator[tuple[Sequence[Entry], T]]:
        """Yields each batch's entries with the result of `work` on it, in order.

        `work` may run in other processes, so it must pickle, and keep no state.
        """
        num_processes = 1 if selection is None else self._num_processes(entries)
        if num_processes < 2:
            for subjects in self.subjects(entries, selection, doing):
                yield subjects.entries, work(subjects)
            return
        size = math.ceil(len(entries) / (num_processes * _PARTS_FOR_A_PROCESS))
        parts = [entries[start : start + size] for start in range(0, len(entries), size)]
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(num_processes, context, gc.set_threshold, gc.get_threshold())
        try:
            futures = [pool.submit(_work_on_part, work, part, selection) for part in parts]
            for part, future in zip(self.track(parts, f"{doing} parts"), futures, strict=True):
                results, problems = future.result()
                for problem in problems:
                    self.complain(problem)
                for positions, result in results:
                    yield [part[position] for position in positions], result
        finally:
            pool.shutdown(cancel_futures=True)

    def _num_processes(self, entries: Sequence[Entry]) -> int:
        if not self.may_spawn:
            return 1
        worthwhile = sum(entry.size for entry in entries) // _BYTES_FOR_A_PROCESS
        return min(int(worthwhile), len(entries), os.cpu_count() or 1, _MAX_PROCESSES)


def _size_of(loaded: tuple[Entry, Episode]) -> int:
    entry, episode = loaded
    return entry.size + getattr(episode.observations, "nbytes", 0)


def _work_on_part(
    work: Callable[[Subjects], T], entries: Sequence[Entry], selection: Selection | None
) -> tuple[list[tuple[list[int], T]], list[str]]:
    """Runs in another process, where the entries are copies, so it gives their positions."""
    problems: list[str] = []
    positions = {entry: position for position, entry in enumerate(entries)}
    batches = Loader(problems.append).subjects(entries, selection, None)
    results = [([positions[entry] for entry in each.entries], work(each)) for each in batches]
    return results, problems
