"""Describes gymnasium spaces in plain JSON, and builds them from that."""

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


def build_space(described: dict[str, Any]) -> spaces.Space[Any]:
    match described["type"]:
        case "Box":
            shape, dtype = described["shape"], np.dtype(described["dtype"])
            low, high = (
                np.resize(np.array(described[end], object).astype(dtype), shape)
                for end in ("low", "high")
            )
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            return spaces.Discrete(described["n"], start=described["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(described["nvec"], start=described["start"])
        case "MultiBinary":
            return spaces.MultiBinary(described["shape"])
        case "Text":
            return spaces.Text(described["max_length"], min_length=described["min_length"])
        case "Dict":
            return spaces.Dict([(k, build_space(v)) for k, v in described["spaces"].items()])
        case "Tuple":
            return spaces.Tuple(map(build_space, described["spaces"]))
    raise ValueError(f"The record does not describe its {described['type']} space in full.")


def _bound(bound: np.ndarray) -> object:
    """One number if all are the same, else a flat list. JSON has no infinity, so that is text."""
    flat = bound.reshape(-1)
    uniform = flat.size > 0 and bool((flat == flat[0]).all())
    numbers = [x if math.isfinite(x) else repr(x) for x in flat[: 1 if uniform else None].tolist()]
    return numbers[0] if uniform else numbers
