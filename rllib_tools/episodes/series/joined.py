"""Several episodes on one step axis, which is many times faster than one by one."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.series.flatten import GROUPS, Flat, Series, flatten_several

STATISTICS = ("min", "max", "mean", "sum", "first", "last")


class Split(NamedTuple):
    """A series by episode."""

    values: np.ndarray
    owners: np.ndarray  # the positions of the episodes that have the series
    begins: np.ndarray  # with `ends`, the slice of `values` of each of those
    ends: np.ndarray

    def statistic(self, name: str) -> np.ndarray:
        if name == "first" or not len(self.owners):
            return np.asarray(self.values[self.begins])
        if name == "last":
            return np.asarray(self.values[self.ends - 1])
        reduction: np.ufunc = {"min": np.minimum, "max": np.maximum}.get(name, np.add)
        with np.errstate(all="ignore"):
            reduced = reduction.reduceat(self.values, self.begins)
        return reduced / (self.ends - self.begins) if name == "mean" else reduced


@dataclass(frozen=True)
class JoinedEpisodes:
    """Several episodes end to end, so that each series is one array over all of them.

    Episode i takes up the rows from `starts[i]` to before `starts[i + 1]`.
    """

    episodes: Sequence[Episode]
    starts: np.ndarray
    flat: Flat
    selection: Selection

    @classmethod
    def of(
        cls, episodes: Sequence[Episode], selection: Selection, groups: Iterable[str] = GROUPS
    ) -> "JoinedEpisodes":
        starts = np.cumsum([0, *(episode.length + 1 for episode in episodes)])
        return cls(episodes, starts, flatten_several(episodes, selection, groups), selection)

    @functools.cached_property
    def exact(self) -> Flat:
        """The series with each number in its own type, since float64 rounds large integers."""
        return flatten_several(self.episodes, self.selection, exact=True)

    @property
    def num_rows(self) -> int:
        return int(self.starts[-1])

    def owners(self, steps: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, steps, "right") - 1

    def split(self, series: Series) -> "Split":
        edges = np.searchsorted(series.steps, self.starts)
        owners = np.flatnonzero(edges[1:] > edges[:-1])
        return Split(series.values, owners, edges[owners], edges[owners + 1])
