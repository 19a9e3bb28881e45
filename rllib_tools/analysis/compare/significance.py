"""Finds the columns in which two samples differ, with one error rate for all columns together.

This is Westfall and Young's permutation test on the largest statistic. NaN stands for no value.
"""

import math

import numpy as np

# Below 5%, so that the rate stays under that in any sizeable number of comparisons.
LEVEL = 0.03
_NUM_DRAWS = 2000
_DRAWS_AT_ONCE = 250


def can_tell(num_a: int, num_b: int, paired: bool) -> bool:
    """Whether even a perfect split of so few values would count."""
    num_arrangements: int = 2**num_a if paired else math.comb(num_a + num_b, num_a)
    return num_arrangements * LEVEL > 3


def differing_columns(a: np.ndarray, b: np.ndarray, paired: bool) -> np.ndarray:
    """Marks the columns in which the rows of `a` clearly differ from those of `b`."""
    generator = np.random.default_rng(0)
    if paired:
        values = np.nan_to_num(b - a)
        observed = np.ones(len(a))
    else:
        both = np.vstack([a, b])
        values = np.nan_to_num(both - column_means(both))
        observed = np.repeat([0.0, 1.0], [len(a), len(b)])
    # No draw changes a column's norm, so each statistic is one product.
    norms = np.linalg.norm(values, axis=0)
    values = values / np.where(norms > 0, norms, 1)
    largest = []
    for _ in range(_NUM_DRAWS // _DRAWS_AT_ONCE):
        if paired:
            weights = generator.choice([-1.0, 1.0], (_DRAWS_AT_ONCE, len(a)))
        else:
            weights = generator.permuted(np.tile(observed, (_DRAWS_AT_ONCE, 1)), axis=1)
        largest.append(np.abs(weights @ values).max(axis=1, initial=0))
    threshold = np.quantile(np.concatenate(largest), 1 - LEVEL, method="higher")
    return np.asarray(np.abs(observed @ values) > threshold + 1e-9)


def column_means(values: np.ndarray) -> np.ndarray:
    """The mean of each column's values. Unlike `np.nanmean`, it does not warn if there are none."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0))
