"""Finds the values that break a policy or a loss: NaN and infinity."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rllib_tools.episodes.snapshot import NUMBERS, snapshot
from rllib_tools.episodes.stacking import as_float


def has_nan(value: Any) -> bool:
    """Whether there is a NaN anywhere in an observation or an action."""
    return not (_has_finite_sum(value) or _all_pass(value, _is_no_nan, _has_no_nan))


def is_finite(value: Any) -> bool:
    """Whether there is neither a NaN nor an infinity anywhere in an observation."""
    return _has_finite_sum(value) or _all_pass(value, math.isfinite, _is_all_finite)


def _has_finite_sum(value: Any) -> bool:
    """Clears a short row of floats, which is the usual value, faster than numpy would."""
    is_short = type(value) is np.ndarray and value.ndim == 1 and len(value) <= 32
    return is_short and value.dtype.kind == "f" and math.isfinite(sum(value.tolist()))


def is_finite_reward(reward: Any) -> bool:
    """Whether a reward, or that of each agent, is a finite number."""
    if isinstance(reward, float):
        return math.isfinite(reward)
    if isinstance(reward, dict):
        return all(map(is_finite_reward, reward.values()))
    return math.isfinite(as_float(reward))


def _all_pass(
    value: Any, test_number: Callable[[Any], bool], test_array: Callable[[np.ndarray], bool]
) -> bool:
    """Tests each float and each array of floats in a value. This runs at every step."""
    kind = type(value)
    if kind is np.ndarray and value.dtype.kind != "O":
        return value.dtype.kind not in "fc" or test_array(value)
    if kind in NUMBERS:
        return kind is int or test_number(value)  # an int may be too large for a float
    plain = value if kind in (dict, list, tuple) else snapshot(value)
    if isinstance(plain, float | np.ndarray):
        return _all_pass(plain, test_number, test_array)
    if isinstance(plain, dict | list | tuple):
        parts = plain.values() if isinstance(plain, dict) else plain
        return all(_all_pass(part, test_number, test_array) for part in parts)
    return True


def _is_no_nan(number: Any) -> bool:
    return not math.isnan(number)


def _has_no_nan(array: np.ndarray) -> bool:
    return not np.count_nonzero(np.isnan(array))


def _is_all_finite(array: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)
