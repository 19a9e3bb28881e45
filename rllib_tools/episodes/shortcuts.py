"""Quick ways to the JSON of values that need no tags. Each returns None unless it is exact.

Left to itself, orjson writes a tuple as a list, an enum as its value and NaN as null.
"""

import functools
import gc
import operator
from typing import Any

import numpy as np
import orjson

from rllib_tools.episodes.arrays import TAG
from rllib_tools.episodes.snapshot import NUMPY_NUMBERS

JSON_SCALARS = frozenset({bool, int, float, str, type(None)})
_SCALARS = JSON_SCALARS | NUMPY_NUMBERS
# orjson would shorten a float32, and let an int64 past 2**53 through.
_EXACT_IN_ORJSON = JSON_SCALARS | {np.float64, np.bool_, np.int32}
_STRICT = (
    orjson.OPT_STRICT_INTEGER
    | orjson.OPT_PASSTHROUGH_SUBCLASS
    | orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
)


def dump_plain(value: Any) -> bytes | None:
    """For builtins of any shape. Reading them back is faster than a look at each in Python."""
    text = _dump(value)
    return text if text is not None and orjson.loads(text) == value else None


def dump_dicts(dicts: Any) -> bytes | None:
    """For a list of dicts of numbers and text, which most infos are."""
    text = _dump_untracked(dicts) or _dump_by_types(dicts)
    return None if text is None or _has_null(text) else text


def has_tag(text: bytes) -> bool:
    return b"$" in text and TAG.encode() in text  # one byte is found many times faster


def _dump(value: Any, option: int = 0, default: Any = None) -> bytes | None:
    try:
        text = orjson.dumps(value, default, _STRICT | option)
    except orjson.JSONEncodeError:
        return None
    return None if has_tag(text) else text


def _dump_untracked(dicts: Any) -> bytes | None:
    # The collector tracks a dict that holds an enum or a UUID, and a tuple shows as a bracket.
    text = None if any(map(gc.is_tracked, dicts)) else _dump(dicts)
    return text if text is not None and text.find(b"[", 1) < 0 else None


def _dump_by_types(dicts: Any) -> bytes | None:
    kinds = _leaf_kinds(dicts)
    option = orjson.OPT_SERIALIZE_NUMPY if kinds <= _EXACT_IN_ORJSON else 0
    return _dump(dicts, option, np.generic.item) if kinds <= _SCALARS else None


def _has_null(text: bytes) -> bool:
    if len(text) > 2**14:
        # numpy rules it out by its first and last letter in a third of the time.
        letters = np.frombuffer(text, np.uint8)
        if not ((letters[:-3] == ord("n")) & (letters[3:] == ord("l"))).any():
            return False
    return b"null" in text


def _leaf_kinds(values: Any, depth: int = 8) -> set[type]:
    """The types of all that these dicts hold, looked at one level at a time."""
    kinds = set(map(type, values))
    if dict not in kinds or not depth:
        return kinds
    dicts = values if len(kinds) == 1 else [value for value in values if type(value) is dict]
    inner: list[Any] = functools.reduce(operator.iadd, map(dict.values, dicts), [])
    return kinds - {dict} | _leaf_kinds(inner, depth - 1)
