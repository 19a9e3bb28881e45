"""Training's results as a column for each number that a check reads."""

import array
import bisect
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.results import Row

RUNNERS = "env_runners/"
_SINCE_RESTORE = "iterations_since_restore"
_RETURNS = ("episode_return_mean", "module_episode_returns_mean/*")
_OF_RUNNERS = (
    *_RETURNS,
    "episode_return_min",
    "episode_return_max",
    "episode_len_min",
    "episode_len_max",
    "num_episodes",
    "episode_stats/success_rate",
)
_OF_LEARNERS = (
    "num_module_steps_trained",
    "total_loss",
    "vf_loss",
    "vf_loss_unclipped",
    "vf_explained_var",
    "entropy",
    "mean_kl_loss",
    "default_optimizer_learning_rate",
    "qf_loss",
    "qf_mean",
    "alpha_value",
    "logps",
    "target_entropy",
)
# A check that needs another number of the results adds it here.
PATHS = (
    _SINCE_RESTORE,
    *(f"{RUNNERS}{name}" for name in _OF_RUNNERS),
    *(f"evaluation/{RUNNERS}{name}" for name in (*_RETURNS, "num_episodes")),
    *(f"learners/*/{name}" for name in _OF_LEARNERS),
)


class Column(NamedTuple):
    """One number over the iterations that have it."""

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
        return statistics.mean(self.values)

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last iteration."""
        return int(self.iterations[0]), int(self.iterations[-1])


class Results:
    """The results of a run as it stands: a restore drops the iterations that it went back over.

    Attributes:
        restores: The first iteration after each restore.
        latest: The last result itself, if it came from Tune's file.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.restores: list[int] = []
        self.latest: dict[str, Any] = {}
        self._iterations: list[int] = []
        self._columns: dict[str, array.array[float]] = {}
        for row in rows:
            self._add(row)
        self.iterations = np.array(self._iterations, int)

    def _add(self, row: Row) -> None:
        size = bisect.bisect_left(self._iterations, row.iteration)
        del self._iterations[size:]
        self._iterations.append(row.iteration)
        self.restores = [each for each in self.restores if each < row.iteration]
        if row.numbers.get(_SINCE_RESTORE) == 1 and row.iteration > 1:
            self.restores.append(row.iteration)
        for key in row.numbers.keys() - self._columns.keys():
            self._columns[key] = array.array("d", [math.nan]) * size
        for key, column in self._columns.items():
            del column[size:]
            column.append(row.numbers.get(key, math.nan))
        self.latest = row.whole or {}

    @property
    def modules(self) -> list[str]:
        """The modules that were trained."""
        losses = [key for key in self._columns if key.endswith("/total_loss")]
        return sorted(key.split("/")[1] for key in losses)

    @property
    def is_multi_agent(self) -> bool:
        """Whether the runners report as those of a multi-agent env do."""
        return any("/module_episode_returns_mean/" in key for key in self._columns)

    def aligned(self, key: str) -> np.ndarray:
        """A number at each of `iterations`, with NaN where it is absent."""
        if key not in self._columns:
            return np.full(len(self.iterations), math.nan)
        return np.array(self._columns[key])

    def column(self, key: str) -> Column:
        """A number at the iterations at which it is finite. There may be none."""
        values = self.aligned(key)
        is_finite = np.isfinite(values)
        return Column(key, self.iterations[is_finite], values[is_finite])

    def of_learner(self, module: str, name: str) -> Column:
        """One of a module's numbers in the learner's results."""
        return self.column(f"learners/{module}/{name}")
