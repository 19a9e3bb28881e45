"""What `--trial` and `--iteration` pick, among episodes or among whole runs."""

import fnmatch
import re
from collections.abc import Sequence
from typing import TypeVar

from rllib_tools.analysis.query.sweep import Sweep
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.names import Label
from rllib_tools.runs.run import Run, Runs

Subject = TypeVar("Subject", Entry, Run)


def of_trials(
    subjects: list[Subject], wanted: Sequence[str], runs: Runs, sweep: Sweep
) -> list[Subject]:
    """Keeps the episodes or the runs that one of these names, globs or values picks."""
    if not wanted:
        return subjects

    def key(subject: Subject) -> tuple[Run, str | None]:
        if isinstance(subject, Run):
            return subject, None
        return runs.of(subject), subject.params_digest

    examples = {key(subject): subject for subject in subjects}
    fitting = set()
    for name in wanted:
        ranks = {own: _rank(own[0], each, name, sweep) for own, each in examples.items()}
        best = max(ranks.values(), default=0)
        fitting |= {own for own, rank in ranks.items() if rank and rank == best}
    return [subject for subject in subjects if key(subject) in fitting]


def _rank(run: Run, subject: Entry | Run, name: str, sweep: Sweep) -> int:
    """How well a name fits, or 0. A label may look like a value or a glob, and goes first."""
    if name == run.name:
        return 4
    # Tune names a trial's folder <algorithm>_<env>_<trial id>_<parameters>_<time>.
    is_its_folder = any(f"_{stint.key.trial}_" in f"{name}_" for stint in run.stints)
    if is_its_folder or name.rstrip("/") in run.aliases:
        return 3
    if any(fnmatch.fnmatchcase(alias, name) for alias in run.aliases):
        return 2
    if "=" in name and sweep.has(subject, name):
        return 2
    is_scored = not isinstance(subject, Run) and subject.label is not None
    return int(is_scored and bool(name) and name == Label.of(subject).checkpoint)  # type: ignore[arg-type]


def spans_of(wanted: Sequence[int | range | str], first: int, last: int) -> list[range]:
    """The iterations that each value of `--iteration` means, in a run with this first and last."""
    return [_span(each, first, last) for each in wanted]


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
    words = {"first": first, "last": last}
    start, stop = (int(words.get(word, word)) for word in found.groups(default=found[1]))
    return range(start, stop + 1)
