"""Numbers on their way to the page, whose JSON has only finite doubles."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from rllib_tools.episodes.codec.arrays import MAX_SAFE_INTEGER


def exact(value: Any) -> Any:
    """A value for JSON: a number that a double would change or lose goes as text."""
    if isinstance(value, np.generic):
        # The file has a float32 by its own shortest digits.
        value = float(str(value)) if value.dtype == np.float32 else value.item()
    if isinstance(value, int):
        return int(value) if abs(value) <= MAX_SAFE_INTEGER else str(value)
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else repr(float(value))
    return value


def exact_list(values: Iterable[Any] | None) -> list[Any] | None:
    """Applies `exact` to each value."""
    return None if values is None else list(map(exact, values))
