"""Seeded intervals. They are over episodes: they say nothing about another training run.

They use numpy alone, since importing scipy.stats takes longer than listing most runs.
"""

import math
from collections.abc import Sequence

import numpy as np

Interval = tuple[float, float] | None
NOTE = "Intervals are 95% bootstrap intervals over episodes, not over training runs."


def mean(values: Sequence[float]) -> float:
    with np.errstate(all="ignore"):
        return float(np.mean(values))


def interquartile_mean(values: Sequence[float]) -> float:
    cut = len(values) // 4
    return math.nan if np.isnan(values).any() else mean(sorted(values)[cut : len(values) - cut])


def interval(values: Sequence[float], less: Sequence[float] | None = None) -> Interval:
    """The 95% interval of the mean, or of its difference from the mean of an independent sample."""
    samples = [np.asarray(sample, float) for sample in (values, less) if sample is not None]
    if any(len(sample) < 2 or not np.isfinite(sample).all() for sample in samples):
        return None
    generator = np.random.default_rng(0)
    first, *others = (
        np.concatenate([generator.choice(sample, (250, len(sample))).mean(1) for _ in range(8)])
        for sample in samples
    )
    low, high = np.quantile(first - sum(others), [0.025, 0.975]).tolist()
    return low, high
