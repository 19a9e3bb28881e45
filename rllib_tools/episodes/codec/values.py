"""The JSON form of any value. What JSON cannot say is an object with the key `$type`."""

import itertools
import math
from typing import Any

import numpy as np
import orjson
import pybase64

from rllib_tools.episodes.codec.arrays import (
    MAX_SAFE_INTEGER,
    TAG,
    ArrayDecoder,
    encode_array,
    parse_dtype,
)
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import NUMPY_NUMBERS, NotCopied, Opaque, not_copied, snapshot

_CONTAINERS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
# orjson would shorten a float32, and let an int64 past 2**53 through.
_EXACT_IN_ORJSON = {bool, int, float, str, np.float64, np.bool_, np.int32}
_STRICT = (
    orjson.OPT_STRICT_INTEGER
    | orjson.OPT_PASSTHROUGH_SUBCLASS
    | orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
)


def may_have_tag(text: bytes) -> bool:
    """False if this JSON surely holds no object with the key `$type`."""
    return b"$" in text


def dump_plain(value: object) -> bytes | None:
    """The JSON of a value that needs no tags, or None.

    orjson writes a tuple as a list and NaN as null. So unless the types rule that out, its output
    counts only if it reads back.
    """
    try:
        flat = _is_list_of_flat_dicts(value)
        options = _STRICT | orjson.OPT_SERIALIZE_NUMPY if flat else _STRICT
        text = orjson.dumps(value, _as_builtin, options)
    except (orjson.JSONEncodeError, OverflowError):
        return None
    if may_have_tag(text):
        return None
    return text if flat or orjson.loads(text) == value else None


def _is_list_of_flat_dicts(value: object) -> bool:
    """True for most infos: finite numbers and text by key."""
    if not isinstance(value, list) or set(map(type, value)) != {dict}:
        return False
    leaves = list(itertools.chain.from_iterable(map(dict.values, value)))
    kinds = set(map(type, leaves))
    if not kinds <= _EXACT_IN_ORJSON:
        return False
    if str in kinds:
        leaves = [leaf for leaf in leaves if type(leaf) is not str]
    return all(map(math.isfinite, leaves))


def _as_builtin(value: Any) -> object:
    if type(value) not in NUMPY_NUMBERS:
        raise TypeError
    return value.item()


class Encoder:
    """Turns values into what orjson writes without loss."""

    def __init__(self) -> None:
        self._opaque: dict[str, str] = {}
        self.array_bytes = 0  # of all arrays so far, which the reader has a limit for

    def warnings(self) -> dict[str, str]:
        return {
            f"opaque {place}": f"{place} holds a {kind}, which has no JSON form. Only its type "
            "and repr are written."
            for place, kind in self._opaque.items()
        }

    def encode_array(self, array: np.ndarray, steps: int = 1) -> dict[str, object]:
        self.array_bytes += array.nbytes
        return encode_array(array, steps)

    def encode(self, value: object, place: str, *, keep_dtype: bool = False) -> object:
        """Encodes one value. Numpy scalars become plain numbers unless `keep_dtype` is set."""
        return self._encode(snapshot(value), place, keep_dtype)

    def _encode(self, value: Any, place: str, keep_dtype: bool) -> object:
        kind = type(value)
        if kind in NUMPY_NUMBERS:
            if keep_dtype:
                return {**encode_array(np.asarray(value)), TAG: "scalar"}
            value = value.item()
            kind = type(value)
        if kind is float:
            return value if math.isfinite(value) else {TAG: "float", "value": repr(value)}
        if kind is int:
            return value if abs(value) <= MAX_SAFE_INTEGER else {TAG: "int", "hex": hex(value)}
        if kind is bool or value is None:
            return value
        if kind is str:
            if _is_unicode(value):
                return value
            raw = value.encode("utf-8", "surrogatepass")
            return {TAG: "str", "base64": pybase64.b64encode_as_string(raw)}
        if kind is dict:
            return self._encode_dict(value, place, keep_dtype)
        if kind is np.ndarray:
            return self.encode_array(value)
        if kind is bytes:
            return {TAG: "bytes", "base64": pybase64.b64encode_as_string(value)}
        if kind in (list, tuple, set, frozenset):
            items = [self._encode(item, place, keep_dtype) for item in value]
            return items if kind is list else {TAG: kind.__name__, "items": items}
        marker = value if kind is Opaque else Opaque.of(value)
        self._opaque.setdefault(place, marker.type)
        return {TAG: "opaque", "type": marker.type, "repr": self._encode(marker.repr, place, False)}

    def _encode_dict(self, value: dict[Any, object], place: str, keep_dtype: bool) -> object:
        if TAG not in value and all(type(key) is str and _is_unicode(key) for key in value):
            return {k: self._encode(v, f"{place}/{k}", keep_dtype) for k, v in value.items()}
        items = []
        for key, item in value.items():
            inner = f"{place}/{segment(key)}"
            items.append([self.encode_key(key, place), self._encode(item, inner, keep_dtype)])
        return {TAG: "dict", "items": items}

    def encode_key(self, key: object, place: str) -> object:
        """Encodes a key of a dict, so that it can be a key again when it is read."""
        plain = snapshot(key)
        try:
            hash(plain)
        except TypeError:  # a tensor is a valid key, and the array made of it is not
            plain = Opaque.of(key)
        return self._encode(plain, f"a key in {place}", False)


class Decoder:
    """Reverses `Encoder` for one episode. It builds data only: nothing is imported or called.

    `has_tags` is False if the whole line is known to hold no tag.
    """

    def __init__(self, has_tags: bool = True) -> None:
        self.wide = True  # if not, `NotCopied` stands for each wide array
        self._has_tags = has_tags
        self._array = ArrayDecoder()

    def decode_if_tagged(self, value: object) -> Any:
        """Like `decode`, but quick for a large value that has no tags."""
        # Writing the JSON again is several times faster than a search for tags in Python.
        is_tagged = self._has_tags and may_have_tag(orjson.dumps(value))
        return self.decode(value) if is_tagged else value

    def decode_steps(self, tagged: dict[str, Any], count: int) -> object:
        marker = self._marker(tagged["shape"][1:], tagged["dtype"])
        return self._array(tagged) if marker is None else [marker] * count

    def _marker(self, shape: list[int], dtype: str) -> NotCopied | None:
        return None if self.wide else not_copied(shape, parse_dtype(dtype))

    def decode(self, value: Any) -> Any:
        kind = type(value)
        if kind is list:
            return [self.decode(item) for item in value]
        if kind is not dict:
            return value
        if TAG not in value:
            return {key: self.decode(item) for key, item in value.items()}
        match value[TAG]:
            case "array":
                marker = None if "data" in value else self._marker(value["shape"], value["dtype"])
                return marker or self._array(value)
            case "scalar":
                return self._array(value)[()]
            case "float":
                return {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}[value["value"]]
            case "int":
                return int(value["hex"], 16)
            case "bytes":
                return pybase64.b64decode(value["base64"], validate=True)
            case "str":
                raw = pybase64.b64decode(value["base64"], validate=True)
                return raw.decode("utf-8", "surrogatepass")
            case "dict":
                return {self.decode(key): self.decode(item) for key, item in value["items"]}
            case "opaque":
                return Opaque(str(value["type"]), str(self.decode(value["repr"])))
            case "tuple" | "set" | "frozenset" as name:
                return _CONTAINERS[name](self.decode(value["items"]))
            case other:
                raise ValueError(f"{other!r:.60} is not a {TAG} of this format")


def _is_unicode(text: str) -> bool:
    """False for text with lone surrogates, which file names can hold and UTF-8 cannot."""
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)
