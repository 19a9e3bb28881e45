"""Describes gymnasium spaces in plain JSON, and builds them from that."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces.text import alphanumeric


def describe_space(space: spaces.Space[Any]) -> dict[str, Any]:
    """A space as the record holds it. A dtype or charset is there only if it is unusual."""
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        if np.issubdtype(space.dtype, np.integer) and not space.is_bounded():
            bounds["bounded"] = False  # an integer Box holds infinity as its dtype's largest value
        return {"type": "Box", "dtype": str(space.dtype), "shape": list(space.shape), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), **_dtype(space)}
    if isinstance(space, spaces.MultiDiscrete):
        values = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", **values, **_dtype(space)}
    if isinstance(space, spaces.MultiBinary):
        # MultiBinary([3]) is not equal to the usual MultiBinary(3), which has the same shape.
        is_list_of_one = len(space.shape) == 1 and not isinstance(space.n, int)
        n = {"n": list(space.shape)} if is_list_of_one else {}
        return {"type": "MultiBinary", "shape": list(space.shape), **n}
    if isinstance(space, spaces.Text):
        lengths = {"min_length": space.min_length, "max_length": space.max_length}
        characters = {} if space.character_set == alphanumeric else {"charset": space.characters}
        return {"type": "Text", **lengths, **characters}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {str(k): describe_space(v) for k, v in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe_space(part) for part in space]}
    return {"type": type(space).__name__}


def build_space(described: dict[str, Any]) -> spaces.Space[Any]:
    """Reverses `describe_space`, and raises for a kind of space that that only names."""
    match described["type"]:
        case "Box":
            shape, dtype = described["shape"], np.dtype(described["dtype"])
            low, high = (
                np.resize(np.array(described[end], object).astype(dtype), shape)
                for end in ("low", "high")
            )
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            # Gymnasium has this argument since 1.2.
            typed = {"dtype": described["dtype"]} if "dtype" in described else {}
            return spaces.Discrete(described["n"], start=described["start"], **typed)
        case "MultiDiscrete":
            dtype = described.get("dtype", "int64")
            return spaces.MultiDiscrete(described["nvec"], dtype, start=described["start"])
        case "MultiBinary":
            shape = described["shape"]
            usual_n = shape[0] if len(shape) == 1 else shape
            return spaces.MultiBinary(described.get("n", usual_n))
        case "Text":
            return spaces.Text(
                described["max_length"],
                min_length=described["min_length"],
                charset=described.get("charset", alphanumeric),
            )
        case "Dict":
            return spaces.Dict([(k, build_space(v)) for k, v in described["spaces"].items()])
        case "Tuple":
            return spaces.Tuple(map(build_space, described["spaces"]))
    raise ValueError(f"The record does not describe its {described['type']} space in full.")


def _dtype(space: spaces.Space[Any]) -> dict[str, str]:
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def _bound(bound: np.ndarray) -> object:
    """A Box's bound as one number if all are the same, and else as a flat list."""
    flat = bound.reshape(-1)
    if flat.size > 0 and (flat == flat[0]).all():
        return _json_number(flat[0].item())
    return [_json_number(number) for number in flat.tolist()]


def _json_number(number: float) -> float | str:
    """JSON has no infinity, so that is text."""
    return number if math.isfinite(number) else repr(number)
