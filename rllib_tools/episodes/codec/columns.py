"""The JSON form of a column: one field's values over all steps."""

from collections.abc import Hashable
from itertools import chain
from typing import Any

import numpy as np

from rllib_tools.episodes.codec.arrays import TAG
from rllib_tools.episodes.codec.values import Decoder, Encoder
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.stacking import stack

_JSON_SCALARS = frozenset({bool, int, float, str, type(None)})


def encode_column(steps: Any, place: str, encoder: Encoder) -> object:
    """Encodes observations, actions or rewards so that dtypes and shapes come back.

    Dicts and tuples of arrays are turned inside out, so that each leaf is one array over steps.
    """
    steps = stack(steps)
    if isinstance(steps, np.ndarray) and steps.dtype.kind in "biufc":
        return encoder.encode_array(steps, len(steps))
    kinds = set(map(type, steps))
    if kinds == {tuple} and len(set(map(len, steps))) == 1 and steps[0]:
        parts = [encode_column(list(part), place, encoder) for part in zip(*steps, strict=True)]
        return {TAG: "tuple_column", "items": parts}
    if kinds == {dict}:
        nested = not _JSON_SCALARS.issuperset(map(type, chain(*map(dict.values, steps))))
        present = _steps_by_key(steps) if nested else None
        if present:
            items = [
                {
                    "key": encoder.encode_key(key, place),
                    "steps": None if len(at) == len(steps) else at,
                    "column": encode_column(
                        [steps[t][key] for t in at], f"{place}/{segment(key)}", encoder
                    ),
                }
                for key, at in present.items()
            ]
            return {TAG: "dict_column", "items": items}
    return [encoder.encode(step, place, keep_dtype=True) for step in steps]


def decode_column(column: Any, count: int, decoder: Decoder) -> Any:
    """Reverses `encode_column`, and checks that there are `count` steps."""
    kind = column.get(TAG) if isinstance(column, dict) else None
    steps: Any
    if kind == "tuple_column":
        parts = [decode_column(part, count, decoder) for part in column["items"]]
        steps = list(zip(*parts, strict=True))
    elif kind == "dict_column":
        steps = [{} for _ in range(count)]
        for item in column["items"]:
            key = decoder.decode(item["key"])
            at = range(count) if item["steps"] is None else item["steps"]
            for t, value in zip(at, decode_column(item["column"], len(at), decoder), strict=True):
                steps[t][key] = value
    elif kind == "array":
        steps = decoder.decode_steps(column, count)
    else:
        steps = decoder.decode(column)
    if not isinstance(steps, list | np.ndarray) or len(steps) != count:
        raise ValueError(f"a field does not have the {count} items that `length` calls for")
    return steps


def _steps_by_key(steps: list[dict[Hashable, object]]) -> dict[Hashable, list[int]] | None:
    """The steps at which each key is present, or None if one order of keys does not fit all.

    The order matters: an env that goes through its action dict draws random numbers in it.
    """
    present: dict[Hashable, list[int]] = {}
    for t, step in enumerate(steps):
        for key in step:
            present.setdefault(key, []).append(t)
    rank = {key: position for position, key in enumerate(present)}
    orders = set(map(tuple, steps))
    one_order_fits = all(list(keys) == sorted(keys, key=rank.__getitem__) for keys in orders)
    return present if one_order_fits else None


def encode_policy(outputs: dict[Any, Any], encoder: Encoder) -> object:
    """Encodes what the policy thought: arrays by name, or by agent and then by name."""
    items: dict[Any, object] = {}
    for key, each in outputs.items():
        if isinstance(each, dict):
            items[key] = encode_policy(each, encoder)
        else:
            items[key] = encoder.encode_array(np.asarray(each), len(each))
    if all(isinstance(key, str) and key.isascii() and key != TAG for key in items):
        return items
    return {TAG: "dict", "items": [[encoder.encode_key(k, "policy"), v] for k, v in items.items()]}


def decode_policy(stored: object, length: int, decoder: Decoder) -> dict[Any, Any]:
    """Reverses `encode_policy`, and checks that each output has a value for each action."""
    policy: dict[Any, Any] = decoder.decode(stored)
    by_agent = [each for each in policy.values() if isinstance(each, dict)]
    for outputs in by_agent or [policy]:
        count = len(outputs["steps"]) if by_agent else length
        if not all(
            isinstance(each, np.ndarray) and len(each) == count for each in outputs.values()
        ):
            raise ValueError("`policy` does not have a value for each action")
    return policy
