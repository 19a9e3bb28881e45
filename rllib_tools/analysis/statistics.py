"""Seeded statistics of episodes or of training runs.

They use numpy alone where they can, since importing scipy takes longer than listing most runs.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

Interval = tuple[float, float] | None
NOTE = "Intervals are 95% bootstrap intervals over episodes, not over training runs."
RUNS_NOTE = "Intervals are 95% bootstrap intervals over training runs."


def mean(values: Sequence[float]) -> float:
    with np.errstate(all="ignore"):
        return float(np.mean(values))


def interquartile_mean(values: Sequence[float]) -> float:
    cut = len(values) // 4
    return math.nan if np.isnan(values).any() else mean(sorted(values)[cut : len(values) - cut])


def interval(values: Sequence[float], less: Sequence[float] | None = None) -> Interval:
    """The 95% interval of the mean, or of its difference from the mean of an independent sample."""
    if less is None:
        return _bootstrap(lambda drawn: drawn.mean(1), values)
    return _bootstrap(lambda one, other: one.mean(1) - other.mean(1), values, less)


def interquartile_interval(values: Sequence[float]) -> Interval:
    middle = slice(len(values) // 4, len(values) - len(values) // 4)
    return _bootstrap(lambda drawn: np.sort(drawn)[:, middle].mean(1), values)


def probability_of_beating(
    values: Sequence[float], other: Sequence[float]
) -> tuple[float, Interval]:
    """That a draw of `values` is higher than one of `other`, with a tie as half."""

    def share(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return np.asarray((np.sign(ours[:, :, None] - theirs[:, None]).mean((1, 2)) + 1) / 2)

    with np.errstate(invalid="ignore"):
        return float(share(np.array([values]), np.array([other]))[0]), _bootstrap(
            share, values, other
        )


def differ(one: Sequence[float], other: Sequence[float]) -> bool:
    """Welch's test at 5%, which holds its level with few values, as the bootstrap does not."""
    from scipy.special import stdtr

    variances = np.array([np.var(each, ddof=1) / len(each) for each in (one, other)])
    if not variances.sum():
        return mean(one) != mean(other)
    freedom = variances.sum() ** 2 / (variances**2 / [len(one) - 1, len(other) - 1]).sum()
    return bool(stdtr(freedom, -abs(mean(one) - mean(other)) / np.sqrt(variances.sum())) < 0.025)


def _bootstrap(statistic: Callable[..., np.ndarray], *given: Sequence[float]) -> Interval:
    """`statistic` gets a row for each resample of each sample."""
    samples = [np.asarray(sample, float) for sample in given]
    if any(len(sample) < 2 or not np.isfinite(sample).all() for sample in samples):
        return None
    generator = np.random.default_rng(0)
    rounds = [
        statistic(*(each[generator.integers(len(each), size=(250, len(each)))] for each in samples))
        for _ in range(8)
    ]
    low, high = np.quantile(np.concatenate(rounds), [0.025, 0.975]).tolist()
    return low, high
