"""Copies what an env gave into plain values that nobody else can change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_DEPTH = 32
MAX_REPR = 500
# Arrays with more numbers than this are "wide": not charted unasked, and stored as base64.
MAX_SMALL = 64

NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")
NUMBERS = NUMPY_NUMBERS | {bool, int, float}
_IMMUTABLE = NUMBERS | {str, bytes, type(None)}


@dataclass(frozen=True)
class Opaque:
    """Stands for an object that has no JSON form."""

    type: str
    repr: str

    @classmethod
    def of(cls, value: object) -> "Opaque":
        """The marker for an object. It never raises, whatever the object's `repr` does."""
        kind = type(value)
        try:
            text = repr(value)
        except Exception:
            text = "<repr() failed>"
        if len(text) > MAX_REPR:
            text = text[:MAX_REPR] + "..."
        return cls(f"{kind.__module__}.{kind.__qualname__}", text)


@dataclass(frozen=True)
class NotCopied:
    """Stands for a wide array that no feature asked for. It never reaches a file."""

    shape: tuple[int, ...]


def is_wide(array: np.ndarray) -> bool:
    return array.size > MAX_SMALL or (array.ndim == 3 and array.dtype == np.uint8)


def not_copied(shape: Sequence[int], dtype: np.dtype) -> NotCopied | None:
    """What stands for an array of this layout, if it is wide."""
    unallocated = np.broadcast_to(np.zeros((), dtype), shape)
    return NotCopied(tuple(shape)) if is_wide(unallocated) else None


def snapshot(value: Any, wide: bool = True, _parents: tuple[int, ...] = ()) -> Any:
    """Returns a deep copy made of builtins, numpy values and `Opaque` markers. Never raises.

    Without `wide`, a `NotCopied` stands for each wide array.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is np.ndarray and value.dtype.kind not in "OVT":
        return value.copy() if wide or not is_wide(value) else NotCopied(value.shape)
    if kind is dict and _IMMUTABLE.issuperset(map(type, value.values())):
        return value.copy()
    if len(_parents) >= MAX_DEPTH or id(value) in _parents:
        return Opaque.of(value)
    try:
        return _convert(value, wide, (*_parents, id(value)))
    except Exception:
        return Opaque.of(value)


def _convert(value: Any, wide: bool, parents: tuple[int, ...]) -> object:
    if isinstance(value, Mapping):
        return {key: snapshot(item, wide, parents) for key, item in value.items()}
    for container in (list, tuple, frozenset, set):
        if isinstance(value, container):
            return container(snapshot(item, wide, parents) for item in value)
    if isinstance(value, Opaque | NotCopied):
        return value
    if isinstance(value, np.ma.MaskedArray):
        # Masked items become None; the numbers under the mask are not data.
        return snapshot(value.tolist(), wide, parents)
    if isinstance(value, np.ndarray):
        plain = value.tolist() if value.dtype.kind in "OVT" else np.asarray(value)
        return snapshot(plain, wide, parents)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, np.generic | complex):
        return snapshot(np.asarray(value), wide, parents)
    for number in (int, float):
        if isinstance(value, number):
            return number(value)
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        tensor = value.detach().cpu()
        if str(tensor.dtype) == "torch.bfloat16":  # numpy has no such dtype
            tensor = tensor.float()
        return snapshot(tensor.numpy(), wide, parents)
    if hasattr(value, "__dlpack__") and hasattr(value, "__array__"):
        return snapshot(np.asarray(value), wide, parents)
    return Opaque.of(value)
