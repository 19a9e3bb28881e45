"""Tells whether two values from different processes are equal, without keeping either."""

import hashlib
import re
from typing import Any

import orjson

from rllib_tools.episodes.codec.arrays import TAG
from rllib_tools.episodes.codec.values import Encoder

_ADDRESS = re.compile(rb" at 0x[0-9a-f]+")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SET_OF_TEXTS = re.compile(rf"\{{{_QUOTED}(?:, {_QUOTED})+\}}")


def fingerprint(value: object) -> str:
    """A short hash of any value. An object with no JSON form goes by its repr, less its address."""
    encoded = _with_sorted_sets(Encoder().encode(value, "value"))
    return hashlib.sha256(_as_json(encoded)).hexdigest()[:16]


def env_digest(env_id: str | None, env_config: object) -> str:
    """The record's `env_digest`, which is the same wherever an env is built alike."""
    # The prefix keeps a reader from taking digits alone for a number.
    return f"env-{fingerprint([env_id, env_config])}"


def sort_sets_in_repr(text: str) -> str:
    """Sorts each set of strings in a repr, since each process has its own order for those."""

    def sort(found: re.Match[str]) -> str:
        return "{" + ", ".join(sorted(re.findall(_QUOTED, found[0]))) + "}"

    return _SET_OF_TEXTS.sub(sort, text)


def _as_json(encoded: object) -> bytes:
    return _ADDRESS.sub(b"", orjson.dumps(encoded, option=orjson.OPT_SORT_KEYS))


def _with_sorted_sets(encoded: Any) -> Any:
    """Sorts the sets whose order differs by process.

    A set of numbers has one order everywhere. It keeps that, since stored digests rest on it.
    """
    if isinstance(encoded, list):
        return [_with_sorted_sets(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    result = {key: _with_sorted_sets(item) for key, item in encoded.items()}
    kind = result.get(TAG)
    if kind in ("set", "frozenset") and not _has_fixed_hash(result):
        result["items"].sort(key=_as_json)
    elif kind == "opaque" and isinstance(result["repr"], str):
        result["repr"] = sort_sets_in_repr(result["repr"])
    return result


def _has_fixed_hash(encoded: Any) -> bool:
    """Whether it is made of numbers alone. NaN is hashed by its address."""
    if not isinstance(encoded, dict):
        return isinstance(encoded, int | float)
    if "items" in encoded:
        return all(map(_has_fixed_hash, encoded["items"]))
    return encoded[TAG] in ("int", "float") and encoded.get("value") != "nan"
