"""Turns a list with one dict a step into a list of values for each key."""

import contextlib
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Dicts = Sequence[dict[Any, Any]]
Column = tuple[Any, np.ndarray, list[Any]]
# A reset's infos, a step's and a last step's.
_MAX_LAYOUTS = 3


def by_key(steps: np.ndarray, dicts: Dicts) -> list[Column]:
    """Each key, with the steps that have it and its values there."""
    if len(set(map(len, dicts))) == 1:
        with contextlib.suppress(KeyError):
            return [(key, steps, list(map(operator.itemgetter(key), dicts))) for key in dicts[0]]
    found: dict[Any, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for step, items in zip(steps.tolist(), dicts, strict=True):
        for key, value in items.items():
            at, values = found[key]
            at.append(step)
            values.append(value)
    return [(key, np.array(at), values) for key, (at, values) in found.items()]


def by_key_in_parts(steps: np.ndarray, dicts: Dicts) -> Iterator[Column]:
    """Like `by_key`, but a key may come in parts. Dicts of one size take the quick way together."""
    sizes = list(map(len, dicts))
    distinct = dict.fromkeys(sizes)
    if not 1 < len(distinct) <= _MAX_LAYOUTS:
        yield from by_key(steps, dicts)
        return
    for size in filter(None, distinct):
        alike = np.equal(sizes, size)
        yield from by_key(steps[alike], list(itertools.compress(dicts, alike.tolist())))
