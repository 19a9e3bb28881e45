"""Training's return over the run, in stages that are large enough to compare."""

import itertools
import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rllib_tools.analysis.checks.evidence.results import RUNNERS, Results

MAX_STAGES = 20
MIN_EPISODES_IN_STAGE = 10
# A difference counts if it is so many times its standard error.
NOISE = 3


@dataclass(frozen=True)
class Stage:
    """The episodes of some iterations in a row.

    Attributes:
        spread: The standard deviation of their returns.
        highest: The best of their returns.
        success: The share that succeeded, or NaN if the env does not say.
    """

    first: int
    last: int
    num_episodes: int
    mean: float
    spread: float
    highest: float
    success: float

    def error_with(self, other: "Stage") -> float:
        """The standard error of the difference of two stages' means."""
        return math.hypot(*(each.spread / each.num_episodes**0.5 for each in (self, other)))

    def is_above(self, other: "Stage") -> bool:
        """Whether its mean is higher beyond noise."""
        return self.mean - other.mean > NOISE * self.error_with(other)


class Curve:
    """The training return of a run, or of one of several modules.

    Some versions of RLlib smooth the return over 100 episodes, so iterations are not independent,
    and how they scatter says little. The noise is therefore worked out from the range of single
    episodes' returns, which RLlib reports too.
    """

    def __init__(self, results: Results, module: str | None = None) -> None:
        self.key = f"{RUNNERS}episode_return_mean"
        # RLlib has the range only for the sum over all agents.
        self._share_of_range = 1.0
        if module is not None:
            self.key = f"{RUNNERS}module_episode_returns_mean/{module}"
            self._share_of_range = len(results.modules) ** -0.5
        names = ("num_episodes", "episode_return_min", "episode_return_max")
        table = np.array(
            [results.aligned(self.key), *(results.aligned(RUNNERS + n) for n in names)]
        )
        has_data = np.isfinite(table).all(axis=0) & (table[1] > 0)
        self.iterations = results.iterations[has_data]
        self.means, self.counts, self.lowest, self.highest = table[:, has_data]
        self._success = results.aligned(f"{RUNNERS}episode_stats/success_rate")[has_data]
        self.is_from_start = bool(len(results.iterations) and results.iterations[0] <= 1)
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
        """The stage with the highest mean."""
        return max(self.stages, key=lambda stage: stage.mean)

    @property
    def has_improved(self) -> bool:
        """Whether it ends above its start, beyond noise."""
        return bool(self.stages) and self.end.is_above(self.start)

    @property
    def has_learnt(self) -> bool:
        """Whether it has gained more than single episodes differed by at the start."""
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
        counts, means = self.counts[rows], self.means[rows]
        # The expected range of so many draws from a normal distribution, by Blom's formula.
        drawn = min(max(float(counts.mean()), 2), 100)
        expected = 2 * NormalDist().inv_cdf((drawn - 0.375) / (drawn + 0.25))
        within = np.mean(self.highest[rows] - self.lowest[rows]) / expected * self._share_of_range
        return Stage(
            first=int(self.iterations[rows][0]),
            last=int(self.iterations[rows][-1]),
            num_episodes=int(counts.sum()),
            mean=float(np.average(means, weights=counts)),
            spread=math.hypot(within, means.std()),
            highest=float(self.highest[rows].max()),
            success=float(np.average(self._success[rows], weights=counts)),
        )
