"""Sorts out the evaluations that a restore has left behind."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.run import Run, Runs


@dataclass
class Standing:
    """The entries under a path, sorted by what restores have made of their evaluations.

    Attributes:
        current: The runs as they stand.
        superseded: Their iterations were evaluated again.
        abandoned: Training went back to a checkpoint from before them.
    """

    current: list[Entry] = field(default_factory=list)
    superseded: list[Entry] = field(default_factory=list)
    abandoned: list[Entry] = field(default_factory=list)

    @classmethod
    def of(cls, entries: Sequence[Entry], runs: Runs) -> "Standing":
        """Sorts entries in whose order the later attempt at an iteration comes later."""
        latest = {}
        resumes: dict[Run, dict[str, int]] = defaultdict(dict)
        by_run = [(runs.of(entry), entry) for entry in entries]
        for run, entry in by_run:
            latest[run, entry.iteration, entry.evaluation_id is None] = entry.evaluation_id
            if entry.resumed_at is not None and entry.resumed_from is not None:
                resumes[run][entry.resumed_at] = entry.resumed_from
        for run in runs:  # its record tells of a restore before any evaluation does
            resumes[run].update(run.resumptions)
        standing = cls()
        for run, entry in by_run:
            if latest[run, entry.iteration, entry.evaluation_id is None] != entry.evaluation_id:
                standing.superseded.append(entry)
            elif _is_abandoned(entry, resumes[run]):
                standing.abandoned.append(entry)
            else:
                standing.current.append(entry)
        return standing


def _is_abandoned(entry: Entry, resumes: dict[str, int]) -> bool:
    """Whether training later went back to before it. Takes each resume's iteration by its time."""
    for when, iteration in resumes.items():
        if entry.written_at and entry.written_at < when and (entry.iteration or 0) > iteration:
            return True
    return False
