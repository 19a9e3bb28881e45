"""Training's return over the run, in stages that are large enough to compare."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from rllib_tools.runs.iterations import Iterations

MAX_STAGES = 20
MIN_EPISODES_IN_STAGE = 10
# A difference counts if it is so many times its standard error.
NOISE = 3


@dataclass(frozen=True)
class Stage:
    """The episodes of some iterations in a row.

    Attributes:
        num_averaged: How many of them `mean` is over. RLlib's own means leave some out.
        spread: The standard deviation of their returns.
        highest: The best of their returns.
        success: The share that succeeded, or NaN if the env does not say.
    """

    first: int
    last: int
    num_episodes: int
    num_averaged: int
    mean: float
    spread: float
    highest: float
    success: float

    @property
    def error(self) -> float:
        return self.spread / math.sqrt(self.num_averaged)

    def error_with(self, other: "Stage") -> float:
        """The standard error of the difference of two stages' means."""
        return math.hypot(self.error, other.error)

    def is_above(self, other: "Stage") -> bool:
        return self.mean - other.mean > NOISE * self.error_with(other)


class Curve:
    """The training return of a run, or of one of several modules.

    Attributes:
        key: The path of that return in RLlib's results.
        lowest, highest: Of single episodes. For a module they may be of all agents together.
    """

    def __init__(self, iterations: Iterations, module: str | None = None) -> None:
        own = "episodes" if module is None else f"modules/{module}"
        self.name = "return_mean" if module is None else f"{own}/return_mean"
        self.key = iterations.key_of(f"rllib/{self.name}")

        def figure(name: str) -> np.ndarray:
            values = iterations[f"{own}/{name}"]
            return np.where(np.isnan(values), iterations[f"episodes/{name}"], values)

        names = ("count", "return_std", "return_min", "return_max", "success")
        averaged = np.fmin(figure("count"), iterations["episodes/num_averaged"])
        table = np.array([iterations[f"{own}/return_mean"], averaged, *map(figure, names)])
        has_data = np.isfinite(table[:-1]).all(axis=0) & (averaged > 0)
        self.iterations = iterations.numbers[has_data]
        self.means, self._averaged, self.counts, self._spreads, *rest = table[:, has_data]
        self.lowest, self.highest, self._success = rest
        self.is_from_start = bool(len(iterations) and iterations.numbers[0] <= 1)
        self.stages = [self._stage(slice(*ends)) for ends in itertools.pairwise(self._edges())]

    @property
    def num_episodes(self) -> int:
        """How many episodes training has finished."""
        return int(self.counts.sum())

    @property
    def start(self) -> Stage:
        """The first stage, which stands for the untrained policy."""
        return self.stages[0]

    @property
    def end(self) -> Stage:
        """The last quarter of the stages, taken together."""
        return self.between(self.stages[-max(1, len(self.stages) // 4)].first, self.stages[-1].last)

    @property
    def best(self) -> Stage:
        return max(self.stages, key=lambda stage: stage.mean)

    @property
    def has_improved(self) -> bool:
        """Whether it ends above its start, beyond noise."""
        return bool(self.stages) and self.end.is_above(self.start)

    @property
    def has_learnt(self) -> bool:
        """Whether it ends above its start by more than single episodes differed by then."""
        return self.has_improved and self.end.mean - self.start.mean > 2 * self.start.spread

    def between(self, first: int, last: int) -> Stage:
        """These iterations as one stage. Some of them must have finished an episode."""
        start, stop = np.searchsorted(self.iterations, [first, last + 1])
        return self._stage(slice(start, stop))

    def _edges(self) -> list[int]:
        """Cuts the iterations into stages. The first is short, since learning may be quick."""
        size = len(self.iterations)
        totals = np.concatenate([[0], np.cumsum(self.counts)])
        edges, step = [0], 1
        while totals[-1] - totals[edges[-1]] >= MIN_EPISODES_IN_STAGE:
            enough = int(np.searchsorted(totals, totals[edges[-1]] + MIN_EPISODES_IN_STAGE))
            edges.append(min(size, max(enough, edges[-1] + step)))
            step = math.ceil(size / MAX_STAGES)
        return [*edges[:-1], size] if len(edges) > 1 else []

    def _stage(self, rows: slice) -> Stage:
        counts, averaged, means = self.counts[rows], self._averaged[rows], self.means[rows]
        mean, total = float(np.average(means, weights=averaged)), int(averaged.sum())
        squares = averaged @ (self._spreads[rows] ** 2 + (means - mean) ** 2)
        return Stage(
            first=int(self.iterations[rows][0]),
            last=int(self.iterations[rows][-1]),
            num_episodes=int(counts.sum()),
            num_averaged=total,
            mean=mean,
            spread=math.sqrt(squares / max(total - 1, 1)),
            highest=float(self.highest[rows].max()),
            success=float(np.average(self._success[rows], weights=counts)),
        )
