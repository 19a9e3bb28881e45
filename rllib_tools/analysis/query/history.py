"""Sorts out the evaluations that a restore has left behind."""

from collections import defaultdict
from collections.abc import Sequence

from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.run import Run, Runs


def left_behind(entries: Sequence[Entry], runs: Runs) -> tuple[list[Entry], set[Entry]]:
    """The entries whose iteration was evaluated again, and those that training went back from.

    In `entries`, the later attempt at an iteration must come later.
    """
    latest = {}
    # For each run, the iteration that it went back to at each time.
    resumes: dict[Run, dict[str, int]] = defaultdict(dict)
    by_run = [(runs.of(entry), entry) for entry in entries]
    for run, entry in by_run:
        latest[run, entry.iteration, entry.evaluation_id is None] = entry.evaluation_id
        if entry.resumed_at is not None and entry.resumed_from is not None:
            resumes[run][entry.resumed_at] = entry.resumed_from
    for run in runs:  # its record tells of a restore before any evaluation does
        resumes[run].update(run.resumptions)
    superseded, abandoned = [], set()
    for run, entry in by_run:
        if latest[run, entry.iteration, entry.evaluation_id is None] != entry.evaluation_id:
            superseded.append(entry)
            continue
        for when, iteration in resumes[run].items():
            if entry.written_at and entry.written_at < when and (entry.iteration or 0) > iteration:
                abandoned.add(entry)
    return superseded, abandoned
