"""Finds where two values, or two episodes, first differ."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import NUMBERS, Opaque

_ABSENT = Opaque("absent", "absent")


@dataclass(frozen=True)
class Difference:
    """`step` is the env step as in traces: 0 is the reset."""

    step: int
    field: str
    one: str
    other: str


def find(step: int, name: str, one: Any, other: Any) -> Difference | None:
    """Compares by value. NaN equals NaN, and objects with no JSON form go by their type."""
    if isinstance(one, dict) and isinstance(other, dict):
        parts: Any = (
            (segment(k), one.get(k, _ABSENT), other.get(k, _ABSENT)) for k in {**one, **other}
        )
    elif isinstance(one, list | tuple) and isinstance(other, list | tuple):
        parts = (
            (i, *pair)
            for i, pair in enumerate(itertools.zip_longest(one, other, fillvalue=_ABSENT))
        )
    elif _is_numeric(one) and _is_numeric(other):
        one, other = np.asarray(one), np.asarray(other)
        if one.shape != other.shape:
            return Difference(step, name, f"shape {one.shape}", f"shape {other.shape}")
        unequal = np.asarray((one != other) & ((one == one) | (other == other)))
        if not unequal.any():
            return None
        at = tuple(np.argwhere(unequal)[0].tolist())
        return Difference(
            step, "/".join(map(str, (name, *at))), repr(one.item(at)), repr(other.item(at))
        )
    else:
        if isinstance(one, Opaque) and isinstance(other, Opaque):
            same = one.type == other.type  # a repr often holds an address
        else:
            same = type(one) is type(other) and one == other
        return None if same else Difference(step, name, _short(one), _short(other))
    return next(filter(None, (find(step, f"{name}/{key}", a, b) for key, a, b in parts)), None)


def parting(one: Episode, other: Episode) -> Difference | None:
    """The first step at which the fields that both have recorded differ."""
    for step in range(min(one.length, other.length) + 1):
        for name, field, at in (
            ("action", "actions", step - 1),
            ("obs", "observations", step),
            ("reward", "rewards", step - 1),
            ("info", "infos", step),
        ):
            ours, theirs = getattr(one, field), getattr(other, field)
            if (
                at >= 0
                and ours is not None
                and theirs is not None
                and (found := find(step, name, ours[at], theirs[at]))
            ):
                return found
    if one.length != other.length:
        return Difference(
            min(one.length, other.length), "length", str(one.length), str(other.length)
        )
    return None


def _is_numeric(value: object) -> bool:
    return type(value) in NUMBERS or isinstance(value, np.ndarray | np.generic)


def _short(value: object) -> str:
    return value.repr if isinstance(value, Opaque) else f"{value!r:.60}"
