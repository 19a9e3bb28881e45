"""Sorts out the evaluations that a restore has left behind."""

import itertools
import operator
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rllib_tools.episodes.episode import id_from
from rllib_tools.episodes.reading.entry import Entry

_RUN_FIELDS = operator.attrgetter("trial", "run_id", "label", "file")


class RunKey(NamedTuple):
    """What tells a run from the others under a path.

    Attributes:
        folder: Only where version 0.1.0 gave one id to all trials whose folders had one name.
    """

    trial: str | None
    run_id: str | None
    folder: str | None
    label: str | None

    @classmethod
    def of(cls, entry: Entry) -> "RunKey":
        """The key of an entry's run."""
        ambiguous = entry.trial is not None and entry.run_id == id_from(entry.trial)
        folder = _trial_folder(entry) if ambiguous else None
        return cls(entry.trial, entry.run_id, folder, entry.label)


def _trial_folder(entry: Entry) -> str | None:
    folder = entry.file.run_folder
    return folder if posixpath.basename(folder) == entry.trial else None


@dataclass
class History:
    """The entries under a path, sorted by what restores have made of their evaluations.

    Attributes:
        runs: The run of each entry.
        current: The runs as they stand.
        superseded: Their iterations were evaluated again.
        abandoned: Training went back to a checkpoint from before them.
    """

    runs: dict[Entry, RunKey]
    current: list[Entry] = field(default_factory=list)
    superseded: list[Entry] = field(default_factory=list)
    abandoned: list[Entry] = field(default_factory=list)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "History":
        """Sorts entries that come in the catalog's order, which has the later attempt later."""
        runs: list[RunKey] = []
        for _, alike in itertools.groupby(entries, _RUN_FIELDS):
            first, *rest = alike
            runs += [RunKey.of(first)] * (1 + len(rest))
        latest = {}
        resumes: dict[RunKey, dict[str, int]] = defaultdict(dict)
        for run, entry in zip(runs, entries, strict=True):
            latest[run, entry.iteration, entry.evaluation_id is None] = entry.evaluation_id
            if entry.resumed_at is not None and entry.resumed_from is not None:
                resumes[run][entry.resumed_at] = entry.resumed_from
        history = cls(dict(zip(entries, runs, strict=True)))
        for run, entry in zip(runs, entries, strict=True):
            if latest[run, entry.iteration, entry.evaluation_id is None] != entry.evaluation_id:
                history.superseded.append(entry)
            elif _is_abandoned(entry, resumes[run]):
                history.abandoned.append(entry)
            else:
                history.current.append(entry)
        return history


def _is_abandoned(entry: Entry, resumes: dict[str, int]) -> bool:
    """Whether training later went back to before it. Takes each resume's iteration by its time."""
    for when, iteration in resumes.items():
        if entry.written_at and entry.written_at < when and (entry.iteration or 0) > iteration:
            return True
    return False
