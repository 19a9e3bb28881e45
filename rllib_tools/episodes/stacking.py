"""Turns a list with one value a step into columns, where that loses nothing."""

import contextlib
import operator
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from rllib_tools.episodes.snapshot import NUMBERS

_PYTHON_DTYPES = {bool: np.bool_, int: np.int64, float: np.float64}
_LAYOUT = operator.attrgetter("dtype", "shape")
Dicts = Sequence[dict[Hashable, object]]
Column = tuple[Hashable, np.ndarray, list[object]]


def stack(values: Any) -> Any:
    """Returns an array if all values have one numeric dtype and one shape, else `values`."""
    if not isinstance(values, list) or not values:
        return values
    kinds = set(map(type, values))
    if len(kinds) > 1:
        return values
    (kind,) = kinds
    if kind in NUMBERS:
        try:
            return np.array(values, dtype=_PYTHON_DTYPES.get(kind, kind))
        except OverflowError:
            return values
    if kind is np.ndarray:
        dtype, shape = values[0].dtype, values[0].shape
        alike = list(map(_LAYOUT, values)).count((dtype, shape))
        if dtype.kind in "biufc" and alike == len(values):
            return np.array(values, dtype=dtype)
    return values


def stack_rewards(rewards: Any) -> Any:
    """Like `stack`, but a mix such as `0` and `0.5` becomes float64 if that holds it exactly."""
    stacked = stack(rewards)
    is_mix = isinstance(stacked, list) and stacked and NUMBERS.issuperset(map(type, stacked))
    if not is_mix:
        return stacked
    would_round = any(isinstance(r, int | np.integer) and abs(int(r)) > 2**53 for r in stacked)
    return stacked if would_round else np.array(stacked, dtype=np.float64)


def as_float(reward: Any) -> float:
    """One reward as a number. Some envs return it as an array of one."""
    try:
        return float(reward)
    except TypeError:
        return float(np.asarray(reward, dtype=np.float64).sum())


def by_key(steps: np.ndarray, dicts: Dicts) -> list[Column]:
    """Each key, with the steps that have it and its values there."""
    # Most envs give an empty info at the reset, and the same keys at every step.
    steps, dicts = steps[list(map(bool, dicts))], list(filter(None, dicts))
    if len(set(map(len, dicts))) == 1:
        with contextlib.suppress(KeyError):
            return [(key, steps, list(map(operator.itemgetter(key), dicts))) for key in dicts[0]]
    found: dict[Hashable, tuple[list[int], list[object]]] = defaultdict(lambda: ([], []))
    for step, items in zip(steps.tolist(), dicts, strict=True):
        for key, value in items.items():
            at, values = found[key]
            at.append(step)
            values.append(value)
    return [(key, np.array(at), values) for key, (at, values) in found.items()]
