"""The JSON form of an episode's infos, which come back equal in value."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from rllib_tools.episodes.codec.arrays import MAX_SAFE_INTEGER, READABLE, TAG, is_readable
from rllib_tools.episodes.codec.values import Decoder, Encoder, dump_plain
from rllib_tools.episodes.series.transposing import by_key
from rllib_tools.episodes.snapshot import NUMPY_NUMBERS
from rllib_tools.episodes.stacking import stack

# Deeper values are rare, and may be circular.
_MAX_DEPTH = 4


def encode_infos(infos: Sequence[object], encoder: Encoder) -> bytes:
    """The JSON of all steps' infos."""
    steps = list(infos)
    return dump_plain(steps) or orjson.dumps(
        _encode_all(steps, "info", encoder), option=orjson.OPT_SERIALIZE_NUMPY
    )


def decode_infos(infos: object, decoder: Decoder) -> object:
    """Reverses `encode_infos`, once the JSON has been parsed."""
    if not isinstance(infos, list):
        raise ValueError("`infos` is not a list")
    return decoder.decode_if_tagged(infos)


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
        items = list(itertools.chain.from_iterable(values))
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
    keys = list(itertools.chain.from_iterable(dicts))
    return set(map(type, keys)) <= {str} and all(k.isascii() and k != TAG for k in set(keys))
