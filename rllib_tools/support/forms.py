"""Says whether a value has the keys, shape and kind of numbers that its space declares."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces


def misfit(space: Any, value: Any, name: str) -> str | None:
    """The first part that does not fit, as a sentence without its end. Bounds are not looked at."""
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.keys():
            given = f"one of {list(value)}" if isinstance(value, Mapping) else f"{value!r:.80}"
            return f"{name} must be a dict of {list(space)}, not {given}"
        parts: Any = space.items()
    elif isinstance(space, spaces.Tuple):
        if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
            return f"{name} must be a tuple of {len(space)}, not {value!r:.80}"
        parts = enumerate(space)
    else:
        return None if space is None or space.shape is None else _of_array(space, value, name)
    found = (misfit(own, value[key], f"{name}/{key}") for key, own in parts)
    return next(filter(None, found), None)


def _of_array(space: Any, value: Any, name: str) -> str | None:
    array = np.zeros(0, object)
    with contextlib.suppress(ValueError):  # for parts of several shapes, as in (observation, info)
        array = np.asarray(value)
    if array.shape != space.shape or array.dtype.kind not in "biuf":
        given = str(array.shape) if array.dtype.kind in "biuf" else f"{value!r:.80}"
        return f"{name} must be numbers of the shape {space.shape}, not {given}"
    if array.dtype.kind == "f" and space.dtype.kind != "f" and (np.trunc(array) != array).any():
        return f"{name} must be whole numbers, as its space has {space.dtype}, not {value!r:.80}"
    return None
