"""What training did at each iteration, as a column for each figure."""

import array
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.runs import figures

Columns = dict[str, np.ndarray]

# RLlib's default `metrics_num_episodes_for_smoothing`.
WINDOW = 100


class Column(NamedTuple):
    """One figure, at the iterations at which it is finite.

    Attributes:
        key: Its path in RLlib's results.
    """

    key: str
    iterations: np.ndarray
    values: np.ndarray

    def recent(self) -> "Column":
        """The last quarter, or the last three values if that is more."""
        size = max(3, len(self.values) // 4)
        return Column(self.key, self.iterations[-size:], self.values[-size:])

    @property
    def mean(self) -> float:
        """The mean, or NaN if there are no values."""
        return float(self.values.mean()) if len(self.values) else math.nan

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last iteration."""
        return int(self.iterations[0]), int(self.iterations[-1])


@dataclass(frozen=True, eq=False)
class Iterations:
    """A run's iterations in order, without those that a restore went back over.

    Attributes:
        columns: By the names of docs/reference/run.md, with NaN where a figure is absent.
        keys: RLlib's result key for each figure that RLlib reported.
    """

    columns: Columns = field(default_factory=lambda: {"iteration": np.zeros(0)})
    keys: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]], keys: dict[str, str]) -> "Iterations":
        """Takes rows in the order of writing, or sorted by a user. Reading them may fill `keys`."""
        columns = _columns(rows)
        steps = np.diff(columns["iteration"])
        if (steps < 0).sum() > (steps > 0).sum():
            columns = {name: values[::-1] for name, values in columns.items()}
        read = cls(columns, keys)
        # Only a restore goes back.
        goes_back = np.diff(read["iteration"]) < 0
        if (goes_back & (read["iterations_since_restore"][1:] > 1)).any():
            order = np.lexsort((read["iteration"], read["time"]))
            read = cls({name: values[order] for name, values in columns.items()}, keys)
        return read._standing()

    @classmethod
    def joined(cls, several: list["Iterations"]) -> "Iterations":
        """Puts histories one after the other. Each replaces the iterations that it repeats."""
        names = dict.fromkeys(name for each in several for name in each.columns)
        columns = {name: np.concatenate([each[name] for each in several]) for name in names}
        keys = {name: key for each in several for name, key in each.keys.items()}
        return cls(columns, keys)._standing() if several else cls()

    def __len__(self) -> int:
        return len(self.columns["iteration"])

    def __getitem__(self, name: str) -> np.ndarray:
        """A figure at each iteration."""
        return self.columns[name] if name in self.columns else np.full(len(self), math.nan)

    @property
    def numbers(self) -> np.ndarray:
        """Tune's `training_iteration` of each."""
        return self["iteration"].astype(int)

    @property
    def restores(self) -> list[int]:
        """The first iteration after each restore."""
        is_first = (self["iterations_since_restore"] == 1) & (self["iteration"] > 1)
        return self.numbers[is_first].tolist()  # type: ignore[no-any-return]

    @property
    def modules(self) -> list[str]:
        names = [name.split("/") for name in self.columns if name.startswith("learner/")]
        return sorted({module for _, module, name in names if name != "steps_trained"})

    @property
    def is_multi_agent(self) -> bool:
        return any(name.startswith("modules/") and "mean" in name for name in self.columns)

    def column(self, name: str) -> Column:
        """A figure at the iterations at which it is finite. There may be none."""
        is_finite = np.isfinite(self[name])
        return Column(self.key_of(name), self.numbers[is_finite], self[name][is_finite])

    def key_of(self, name: str) -> str:
        """A figure's path in RLlib's results, or our name for one that RLlib did not report."""
        return self.keys.get(name, name)

    def until(self, iteration: int) -> "Iterations":
        return self._rows(self["iteration"] <= iteration)

    def with_estimated_episodes(self, window: int) -> "Iterations":
        """Works out the figures under `episodes/` and `modules/` from RLlib's own.

        Those are of the latest `window` episodes, however many an iteration had. The standard
        deviation comes from their range, by Blom's formula for a normal distribution.
        """
        found = {
            name.replace("rllib/", "" if "/modules/" in name else "episodes/", 1): values
            for name, values in self.columns.items()
            if name.startswith("rllib/")
        }
        averaged = found["episodes/num_averaged"] = np.minimum(self["rllib/count"], window)
        drawn, places = np.unique(np.nan_to_num(averaged).clip(2), return_inverse=True)
        ranges = np.array([2 * NormalDist().inv_cdf((n - 0.375) / (n + 0.25)) for n in drawn])
        with np.errstate(invalid="ignore"):
            spread = (self["rllib/return_max"] - self["rllib/return_min"]) / ranges[places]
        found["episodes/return_std"] = spread
        for module in self.modules:  # RLlib has the range only for the sum over all agents
            found[f"modules/{module}/return_std"] = spread / len(self.modules) ** 0.5
        return Iterations(self.columns | found, self.keys)

    def _standing(self) -> "Iterations":
        later = np.minimum.accumulate(np.append(self["iteration"], math.inf)[::-1])[::-1][1:]
        return self._rows(self["iteration"] < later)

    def _rows(self, wanted: np.ndarray) -> "Iterations":
        if wanted.all():
            return self
        return Iterations({name: own[wanted] for name, own in self.columns.items()}, self.keys)


def figures_in(numbers: Mapping[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    """A flat result's figures under our names. `keys` gets RLlib's key for each."""
    found = figures.names_for(tuple(numbers))
    keys.update(found)
    return {name: numbers[key] for name, key in found.items()}


def as_number(value: Any) -> float:
    """A number that may be written as text. Null, an empty cell and all else are NaN."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _columns(rows: Iterable[Mapping[str, Any]]) -> Columns:
    """Rows with the same names are gathered in one block, which is quick and small."""
    blocks: dict[tuple[str, ...], tuple[list[int], array.array[float]]] = {}
    size = 0
    for size, row in enumerate(rows, 1):
        names = tuple(row)
        if names not in blocks:
            blocks[names] = [], array.array("d")
        places, values = blocks[names]
        places.append(size - 1)
        try:
            values.fromlist(list(row.values()))
        except TypeError:
            values.extend(map(as_number, row.values()))
    columns = {
        name: np.full(size, math.nan)
        for name in dict.fromkeys(itertools.chain(["iteration"], *blocks))
    }
    for names, (places, values) in blocks.items():
        table = np.frombuffer(values).reshape(len(places), len(names))
        for name, own in zip(names, table.T, strict=True):
            columns[name][places] = own
    return columns
