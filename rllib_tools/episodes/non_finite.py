"""Finds the values that break a policy or a loss: NaN, and rewards that are not finite."""

import math
from typing import Any

import numpy as np

from rllib_tools.episodes.snapshot import NUMBERS, snapshot
from rllib_tools.episodes.stacking import as_float


def has_nan(value: Any) -> bool:
    kind = type(value)
    if kind is np.ndarray and value.dtype.kind != "O":
        return value.dtype.kind in "fc" and bool(np.count_nonzero(np.isnan(value)))
    if kind in NUMBERS:
        return bool(value != value)
    plain = value if kind in (dict, list, tuple) else snapshot(value)
    if isinstance(plain, dict | list | tuple):
        return any(map(has_nan, plain.values() if isinstance(plain, dict) else plain))
    return isinstance(plain, float | np.ndarray) and has_nan(plain)


def is_finite_reward(reward: Any) -> bool:
    if isinstance(reward, dict):
        return all(map(is_finite_reward, reward.values()))
    return math.isfinite(as_float(reward))
