"""The JSON form of a column, which is one field's values over all steps."""

import math
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import orjson

from rllib_tools.episodes.codec.arrays import MAX_SAFE_INTEGER, READABLE, TAG, is_readable
from rllib_tools.episodes.codec.values import Decoder, Encoder, dump_plain
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import NUMPY_NUMBERS
from rllib_tools.episodes.stacking import by_key, stack

_JSON_SCALARS = frozenset({bool, int, float, str, type(None)})
# Deeper values are rare, and may be circular.
_MAX_DEPTH = 4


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


def encode_infos(infos: Sequence[object], encoder: Encoder) -> bytes:
    steps = list(infos)
    return dump_plain(steps) or orjson.dumps(
        _encode_all(steps, "info", encoder), option=orjson.OPT_SERIALIZE_NUMPY
    )


def _encode_all(values: list[Any], place: str, encoder: Encoder, depth: int = 0) -> list[Any]:
    """Encodes one key's values at all steps. Returns the same list if JSON holds them as they are.

    Those values are mostly of one type, so they are checked together and not one by one.
    """
    kinds = set(map(type, values))
    if kinds <= {bool, type(None)} or (kinds == {str} and all(map(str.isascii, values))):
        return values
    if kinds == {int} and max(map(abs, values)) <= MAX_SAFE_INTEGER:
        return values
    if kinds == {float}:
        if all(map(math.isfinite, values)):
            return values
        return [v if math.isfinite(v) else {TAG: "float", "value": repr(v)} for v in values]
    if kinds <= NUMPY_NUMBERS:
        return _encode_all([value.item() for value in values], place, encoder, depth)
    if kinds == {np.ndarray}:
        rows = _as_rows(values, encoder)
        if rows is not None:
            return rows
    if kinds == {tuple} and depth < _MAX_DEPTH:
        items = list(chain.from_iterable(values))
        if _encode_all(items, place, encoder, depth + 1) is items:
            return [{TAG: "tuple", "items": value} for value in values]
    if kinds == {dict} and depth < _MAX_DEPTH and _have_plain_keys(values):
        copies = list(map(dict.copy, values))
        for key, positions, column in by_key(np.arange(len(values)), values):
            encoded = _encode_all(column, f"{place}/{key}", encoder, depth + 1)
            if encoded is not column:
                for position, value in zip(positions.tolist(), encoded, strict=True):
                    copies[position][key] = value
        return copies
    return [encoder.encode(value, place) for value in values]


def _as_rows(arrays: list[np.ndarray], encoder: Encoder) -> list[object] | None:
    stacked = stack(arrays)
    if isinstance(stacked, list) or stacked.ndim < 2 or not is_readable(stacked, len(arrays)):
        return None
    encoder.array_bytes += stacked.nbytes
    dtype, shape = READABLE[stacked.dtype], stacked.shape[1:]
    rows = np.ascontiguousarray(stacked).view(dtype)
    return [{TAG: "array", "dtype": dtype, "shape": shape, "data": row} for row in rows]


def _have_plain_keys(dicts: list[dict[Any, object]]) -> bool:
    keys = list(chain.from_iterable(dicts))
    return set(map(type, keys)) <= {str} and all(k.isascii() and k != TAG for k in set(keys))
