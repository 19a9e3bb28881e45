"""Seeded intervals. They are over episodes: they say nothing about another training run."""

from collections.abc import Sequence

import numpy as np
import scipy.stats

Interval = tuple[float, float] | None
NOTE = "Intervals are 95% bootstrap intervals over episodes, not over training runs."


def mean(values: Sequence[float]) -> float:
    with np.errstate(all="ignore"):
        return float(np.mean(values))


def interquartile_mean(values: Sequence[float]) -> float:
    with np.errstate(all="ignore"):
        return float(scipy.stats.trim_mean(values, 0.25))


def interval(values: Sequence[float], less: Sequence[float] | None = None) -> Interval:
    """The 95% interval of the mean, or of its difference from the mean of an independent sample."""
    samples = [np.asarray(sample, float) for sample in (values, less) if sample is not None]
    if any(len(sample) < 2 or not np.isfinite(sample).all() for sample in samples):
        return None
    found = scipy.stats.bootstrap(
        samples,
        lambda first, *others, axis: first.mean(axis) - sum(each.mean(axis) for each in others),
        n_resamples=2000,
        batch=500,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(found.low), float(found.high)
