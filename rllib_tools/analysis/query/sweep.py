"""The hyperparameters of the runs under a path, and those in which they differ."""

import contextlib
import functools
import math
import re
from collections.abc import Sequence

from rllib_tools.analysis import text
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.parameters import Parameters, is_hash
from rllib_tools.runs.run import Run, Runs

_SEED = re.compile(r"(^|[/_])seed$")


class Sweep:
    """The hyperparameters of an episode's evaluation, or the latest of a run."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def all_of(self, subject: Entry | Run) -> Parameters:
        """All its hyperparameters. Empty if they are not known."""
        entry = None if isinstance(subject, Run) else subject
        return self._runs.stint_of(subject).parameters_at(entry)

    def differing_of(self, subject: Entry | Run) -> Parameters:
        """Its values of the hyperparameters in which the runs differ."""
        own = self.all_of(subject)
        return {name: own.get(name) for name in self.differing}

    def shown_of(self, subject: Entry | Run) -> Parameters:
        """Like `differing_of`, without the underscore that RLlib puts before some names."""
        return {name.lstrip("_"): value for name, value in self.differing_of(subject).items()}

    def setting_of(self, subject: Entry | Run) -> Parameters | None:
        """What tells it from other runs apart from its seed, or None if that is not known."""
        if not self.all_of(subject):
            return None
        return {name: v for name, v in self.shown_of(subject).items() if not _SEED.search(name)}

    def has(self, subject: Entry | Run, assignments: str) -> bool:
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
        """The names of the hyperparameters in which the runs differ."""
        found: dict[str, None] = {}
        for every in self._runs.comparable_parameters():
            for name in dict.fromkeys(name for own in every for name in own):
                if len({repr(own.get(name)) for own in every}) > 1:
                    found[name] = None
        return list(found)


def readable_names(runs: Sequence[Parameters]) -> list[str]:
    """The parameters that are worth a column: some run has a value that is not a hash."""
    readable = {
        name for own in runs for name, value in own.items() if not (value is None or is_hash(value))
    }
    return [name for name in runs[0] if name in readable]


def describe_setting(parameters: Parameters) -> str:
    """Spells hyperparameters in the form that `--trial` takes."""
    return ",".join(f"{name}={describe_value(value)}" for name, value in parameters.items())


def describe_value(value: object) -> str:
    """Spells one hyperparameter's value."""
    return "None" if value is None else text.cell(value)


def _is_value(value: object, wanted: str) -> bool:
    if type(value) in (int, float):
        with contextlib.suppress(ValueError):
            if math.isclose(value, float(wanted), rel_tol=1e-12):  # type: ignore[arg-type]
                return True
    return describe_value(value).replace(" ", "").lower() == wanted.replace(" ", "").lower()
