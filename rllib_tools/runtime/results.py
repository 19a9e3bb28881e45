"""Flattens RLlib's nested result dicts."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def scalars(result: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yields each number in a result, NaN too, with its slash path. The config is left out."""
    for key, value in result.items():
        if isinstance(value, Mapping):
            if prefix or key != "config":
                yield from scalars(value, f"{prefix}{key}/")
        elif isinstance(value, numbers.Real | np.bool_) or _is_0d_number(value):
            yield f"{prefix}{key}", float(value)


def _is_0d_number(value: Any) -> bool:
    """True for a 0-d numpy array or torch tensor."""
    return getattr(value, "shape", None) == () and getattr(value.dtype, "kind", "f") in "biuf"
