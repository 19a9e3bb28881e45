"""The hyperparameters in which the runs under a path differ, and what `--trial` picks."""

import contextlib
import fnmatch
import functools
import math
import re
from collections.abc import Sequence
from typing import TypeVar

from rllib_tools.analysis import text
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.names import Label
from rllib_tools.runs.run import Run, Runs
from rllib_tools.runs.settings import Parameters, is_hash

_SEED = re.compile(r"(^|[/_])seed$")
_MAX_COLUMNS = 4

Subject = TypeVar("Subject", Entry, Run)


class Sweep:
    """Looks up hyperparameters: for an episode as of its evaluation, for a run the latest."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def all_of(self, subject: Entry | Run) -> Parameters:
        """All hyperparameters of an episode or a run. Empty if they are not known."""
        entry = None if isinstance(subject, Run) else subject
        return self._runs.stint_of(subject).parameters_at(entry)

    def differing_of(self, subject: Entry | Run) -> Parameters:
        own = self.all_of(subject)
        return {name: own.get(name) for name in self.differing}

    def shown_of(self, subject: Entry | Run) -> Parameters:
        """Like `differing_of`, without the underscore that RLlib puts before some names."""
        return {name.lstrip("_"): value for name, value in self.differing_of(subject).items()}

    def setting_of(self, subject: Entry | Run) -> Parameters | None:
        """The differing hyperparameters without the seed, or None if they are not known."""
        if not self.all_of(subject):
            return None
        return {name: v for name, v in self.shown_of(subject).items() if not _SEED.search(name)}

    def pick_runs(self, wanted: Sequence[str]) -> list[Run]:
        return self.of_trials(list(self._runs), wanted)

    def of_trials(self, subjects: list[Subject], wanted: Sequence[str]) -> list[Subject]:
        if not wanted:
            return subjects

        def key(subject: Subject) -> tuple[Run, str | None]:
            if isinstance(subject, Run):
                return subject, None
            return self._runs.of(subject), subject.params_digest

        examples = {key(subject): subject for subject in subjects}
        fitting = set()
        for name in wanted:
            ranks = {own: self._rank(own[0], each, name) for own, each in examples.items()}
            best = max(ranks.values(), default=0)
            fitting |= {own for own, rank in ranks.items() if rank and rank == best}
        return [subject for subject in subjects if key(subject) in fitting]

    def _rank(self, run: Run, subject: Entry | Run, name: str) -> int:
        """How well a name fits, or 0. A label may look like a value or a glob, and goes first."""
        if name == run.name:
            return 4
        # Tune names a trial's folder <algorithm>_<env>_<trial id>_<parameters>_<time>.
        is_its_folder = any(f"_{stint.key.trial}_" in f"{name}_" for stint in run.stints)
        if is_its_folder or name.rstrip("/") in run.aliases:
            return 3
        if any(fnmatch.fnmatchcase(alias, name) for alias in run.aliases):
            return 2
        if "=" in name and self._has(subject, name):
            return 2
        is_scored = not isinstance(subject, Run) and subject.label is not None
        return int(is_scored and bool(name) and name == Label.of(subject).checkpoint)  # type: ignore[arg-type]

    def _has(self, subject: Entry | Run, assignments: str) -> bool:
        """Whether it had these values, such as `lr=0.001,gamma=0.9`."""
        own = self.all_of(subject)
        for assignment in re.split(r",\s*(?=[\w/]+=)", assignments):
            name, _, wanted = (part.strip() for part in assignment.partition("="))
            fitting = [key for key in own if f"/{key.lstrip('_')}".endswith(f"/{name.lstrip('_')}")]
            swept = [key for key in fitting if key in self.differing] or fitting
            if not swept or not _is_value(own[min(swept, key=len)], wanted):
                return False
        return True

    @functools.cached_property
    def differing(self) -> list[str]:
        found: list[str] = []
        for every in self._runs.comparable_parameters():
            names = dict.fromkeys(name for own in every for name in own)
            found += (name for name in names if len({repr(own.get(name)) for own in every}) > 1)
        return list(dict.fromkeys(found))


def readable_names(runs: Sequence[Parameters]) -> list[str]:
    """The parameters that are worth a column: some run has a value that is not a hash."""
    readable = {
        name for own in runs for name, value in own.items() if not (value is None or is_hash(value))
    }
    return [name for name in runs[0] if name in readable]


def parameter_columns(runs: Sequence[Parameters]) -> dict[str, list[str]]:
    return {
        name: [text.shortened(describe_value(own[name]), 24) for own in runs]
        for name in readable_names(runs)[:_MAX_COLUMNS]
    }


def describe_setting(parameters: Parameters) -> str:
    return ",".join(f"{name}={describe_value(value)}" for name, value in parameters.items())


def describe_value(value: object) -> str:
    return "None" if value is None else text.cell(value)


def _is_value(value: object, wanted: str) -> bool:
    if type(value) in (int, float):
        with contextlib.suppress(ValueError):
            if math.isclose(value, float(wanted), rel_tol=1e-12):  # type: ignore[arg-type]
                return True
    return describe_value(value).replace(" ", "").lower() == wanted.replace(" ", "").lower()
