"""Finds where two values, or two episodes, first differ."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.episodes.episode import Episode, num_dropped
from rllib_tools.episodes.naming import FIELD_OF, segment
from rllib_tools.episodes.snapshot import NUMBERS, Opaque, is_wide

_ABSENT = Opaque("absent", "absent")
# The order in which they happen within a step.
_ORDER = ("action", "obs", "reward", "info")


@dataclass(frozen=True)
class Difference:
    """Where a value departs from a recorded one. `step` is as in traces: 0 is the reset."""

    step: int
    field: str
    recorded: str
    replayed: str


def find(step: int, name: str, one: Any, other: Any) -> Difference | None:
    """Finds where two values first differ. NaN equals NaN, and opaque objects go by their type."""
    if isinstance(one, dict) and isinstance(other, dict):
        keys = {**one, **other}
        parts = [(segment(key), one.get(key, _ABSENT), other.get(key, _ABSENT)) for key in keys]
    elif isinstance(one, list | tuple) and isinstance(other, list | tuple):
        pairs = itertools.zip_longest(one, other, fillvalue=_ABSENT)
        parts = [(str(position), a, b) for position, (a, b) in enumerate(pairs)]
    elif _is_numeric(one) and _is_numeric(other):
        return _find_in_arrays(step, name, np.asarray(one), np.asarray(other))
    elif isinstance(one, Opaque) and isinstance(other, Opaque) and one.type == other.type:
        return None  # a repr often holds an address
    elif type(one) is type(other) and one == other:
        return None
    else:
        return Difference(step, name, _short(one), _short(other))
    found = (find(step, f"{name}/{key}", a, b) for key, a, b in parts)
    return next(filter(None, found), None)


def _find_in_arrays(step: int, name: str, one: np.ndarray, other: np.ndarray) -> Difference | None:
    if one.shape != other.shape:
        return Difference(step, name, f"shape {one.shape}", f"shape {other.shape}")
    either_is_a_number = (one == one) | (other == other)
    unequal = np.asarray((one != other) & either_is_a_number)
    if not unequal.any():
        return None
    at = tuple(np.argwhere(unequal)[0].tolist())
    field = "/".join(map(str, (name, *at)))
    return Difference(step, field, repr(one.item(at)), repr(other.item(at)))


def parting(one: Episode, other: Episode) -> Difference | None:
    ours, theirs = _columns(one), _columns(other)
    shorter = min(one.length, other.length)
    for step in range(shorter + 1):
        for name, a, b in zip(_ORDER, ours, theirs, strict=True):
            if step in a.steps and step in b.steps:
                found = find(step, name, a.at(step), b.at(step))
                if found is not None:
                    return found
    if one.length != other.length:
        return Difference(shorter, "length", str(one.length), str(other.length))
    return None


class Course:
    """An episode as a hash for each step and field, for finding where many large ones part."""

    def __init__(self, episode: Episode) -> None:
        self._hashes = np.zeros((episode.length + 1, len(_ORDER)), np.int64)
        for position, column in enumerate(_columns(episode)):
            for step in column.steps:
                self._hashes[step, position] = hash(_canonical(column.at(step)))

    def parting(self, other: "Course") -> tuple[int, str] | None:
        """The step that `parting` gives, and the name of the field."""
        count = min(len(self._hashes), len(other._hashes))
        a, b = self._hashes[:count], other._hashes[:count]
        both_recorded = (a != 0) & (b != 0)
        differs = both_recorded & (a != b)
        if differs.any():
            step, position = divmod(int(differs.argmax()), len(_ORDER))
            return step, _ORDER[position]
        return None if len(self._hashes) == len(other._hashes) else (count - 1, "length")


class _Column(NamedTuple):
    values: Any
    steps: range

    def at(self, step: int) -> Any:
        return self.values[step - self.steps.stop]


def _columns(episode: Episode) -> list[_Column]:
    def column(field: str) -> _Column:
        values = getattr(episode, field)
        count = 0 if values is None else len(values) - num_dropped(episode, field)
        return _Column(values, range(episode.length + 1 - count, episode.length + 1))

    return [column(FIELD_OF[name]) for name in _ORDER]


def _canonical(value: Any) -> Hashable:
    """A hashable form that is equal wherever `find` sees no difference.

    Numbers are text, since -1 hashes like -2.
    """
    if isinstance(value, dict):
        return frozenset((repr(key), _canonical(each)) for key, each in value.items())
    if isinstance(value, np.ndarray) and value.dtype.kind in "uf" and is_wide(value):
        if value.dtype.kind == "f":
            value = np.where(np.isnan(value), np.nan, value.astype(float) + 0.0)
        return value.shape, value.tobytes()
    if isinstance(value, np.ndarray | np.generic):
        return _canonical(value.tolist())
    if isinstance(value, list | tuple):
        return tuple(map(_canonical, value))
    if type(value) in NUMBERS:
        return repr(int(value) if value % 1 == 0 else value)
    return type(value).__name__, value.type if isinstance(value, Opaque) else repr(value)


def _is_numeric(value: object) -> bool:
    return type(value) in NUMBERS or isinstance(value, np.ndarray | np.generic)


def _short(value: object) -> str:
    return value.repr if isinstance(value, Opaque) else f"{value!r:.60}"
