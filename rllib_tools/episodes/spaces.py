"""Describes gymnasium spaces in plain JSON."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces


def describe_space(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        if np.issubdtype(space.dtype, np.integer) and not space.is_bounded():
            bounds["bounded"] = False  # an integer Box holds infinity as its dtype's largest value
        return {"type": "Box", "dtype": str(space.dtype), "shape": list(space.shape), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    if isinstance(space, spaces.Text):
        return {"type": "Text", "min_length": space.min_length, "max_length": space.max_length}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {str(k): describe_space(v) for k, v in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe_space(part) for part in space]}
    return {"type": type(space).__name__}


def _bound(bound: np.ndarray) -> object:
    """One number if all are the same, else a flat list. JSON has no infinity, so that is text."""
    flat = bound.reshape(-1)
    uniform = flat.size > 0 and bool((flat == flat[0]).all())
    numbers = [x if math.isfinite(x) else repr(x) for x in flat[: 1 if uniform else None].tolist()]
    return numbers[0] if uniform else numbers
