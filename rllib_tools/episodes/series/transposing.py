"""Turns a list with one dict a step into a list of values for each key."""

import contextlib
import operator
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

Dicts = Sequence[dict[Hashable, object]]
Column = tuple[Hashable, np.ndarray, list[object]]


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
