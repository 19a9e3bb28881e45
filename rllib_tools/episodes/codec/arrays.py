"""The JSON form of a numpy array: readable numbers if small, else base64."""

import math
import re
from typing import Any

import lz4.frame
import numpy as np
import orjson
import pybase64

from rllib_tools.episodes.snapshot import MAX_SMALL

TAG = "$type"
# All arrays of one episode, decompressed. 27,000 raw Atari frames take 2.5 GiB.
MAX_ARRAY_BYTES = 8 * 2**30
MAX_SAFE_INTEGER = 2**53

# With their names, since `dtype.name` takes microseconds.
READABLE = {
    np.dtype(name): name
    for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()  # noqa: SIM905
}
_PAST_SAFE = {np.dtype("int64"), np.dtype("uint64")}
# The only float32 that its shortest decimal, read through float64, does not give back.
_DOUBLE_ROUNDED = np.array(0x15AE43FD, np.uint32).view(np.float32)
_DTYPE = re.compile(r"bool|(u?int|float|complex)\d+|[<>|][biufcSUmM]\d+(\[\w+\])?")
_LZ4_MAX_RATIO = 256
_PROBE_BYTES = 2**16


def is_readable(array: np.ndarray, steps: int = 1) -> bool:
    """Whether the array is small a step, and nested lists of numbers give it back."""
    if array.dtype not in READABLE or not 0 < array.size <= MAX_SMALL * steps:
        return False
    if array.dtype in _PAST_SAFE and max(int(array.max()), -int(array.min())) > MAX_SAFE_INTEGER:
        return False
    if array.dtype == np.float32 and (np.abs(array) == _DOUBLE_ROUNDED).any():
        return False
    return bool(np.isfinite(array).all())


def as_numbers(array: np.ndarray, steps: int = 1) -> bytes | None:
    if not is_readable(array, steps):
        return None
    # longlong equals int64, but is a type of its own, which orjson does not know.
    array = array.view(READABLE[array.dtype])
    plain = np.ascontiguousarray(array) if array.ndim else array[()]
    return orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_array(array: np.ndarray, steps: int = 1) -> dict[str, object]:
    """The tagged form of an array whose first axis has this many steps."""
    dtype = array.dtype
    name = dtype.name if dtype.isnative and dtype.kind in "biufc" else dtype.str
    head: dict[str, object] = {TAG: "array", "dtype": name, "shape": array.shape}
    numbers = as_numbers(array, steps)
    if numbers is not None:
        return {**head, "data": orjson.Fragment(numbers)}
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    probe = raw[:_PROBE_BYTES]
    # Frames shrink manyfold and measurements hardly, so a sample decides.
    if len(raw) > 1024 and len(lz4.frame.compress(probe)) < len(probe) / 2:
        head["codec"] = "lz4"
        raw = lz4.frame.compress(raw, block_size=lz4.frame.BLOCKSIZE_MAX4MB)
    return {**head, "base64": pybase64.b64encode_as_string(raw)}


def parse_dtype(name: object) -> np.dtype:
    if not isinstance(name, str) or not _DTYPE.fullmatch(name):
        raise ValueError(f"{name!r:.60} is not a dtype of this format")
    return np.dtype(name)


def from_numbers(numbers: object, dtype: np.dtype) -> np.ndarray:
    """Makes an array of nested lists, and raises if the dtype would change a value."""
    array = np.array(numbers)
    # numpy would turn null into NaN, "1" into 1 and 0.5 into 0 without a word.
    is_float = dtype.kind == "f"
    allowed_kinds = "iuf" if is_float else "biuf"
    if dtype not in READABLE or array.dtype.kind not in allowed_kinds:
        raise ValueError(f"an array holds values that are not {dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        cast = array.astype(dtype, copy=False)
    fits = np.isfinite(cast).all() if is_float else np.array_equal(cast, array)
    if not fits:
        raise ValueError(f"an array holds numbers outside the range of {dtype}")
    return cast


class ArrayDecoder:
    """Decodes the arrays of one episode, within `MAX_ARRAY_BYTES` for all together."""

    def __init__(self) -> None:
        self._bytes_left = MAX_ARRAY_BYTES

    def __call__(self, tagged: dict[str, Any]) -> np.ndarray:
        dtype, shape = parse_dtype(tagged["dtype"]), tagged["shape"]
        if not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"{shape!r:.60} is not an array's shape")
        size = math.prod(shape) * dtype.itemsize
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ValueError(f"its arrays are past the limit of {MAX_ARRAY_BYTES >> 30} GiB")
        if "data" in tagged:
            return from_numbers(tagged["data"], dtype).reshape(shape)
        raw = pybase64.b64decode_as_bytearray(tagged["base64"], validate=True)
        if tagged.get("codec") == "lz4":
            if size > len(raw) * _LZ4_MAX_RATIO:
                raise ValueError("an array's shape is larger than its data")
            unpacker = lz4.frame.LZ4FrameDecompressor(return_bytearray=True)
            raw = unpacker.decompress(raw, max_length=size + 1)
        elif "codec" in tagged:
            raise ValueError(f"{tagged['codec']!r:.60} is not a codec of this format")
        if len(raw) != size:
            raise ValueError("an array's shape does not fit its data")
        return np.frombuffer(raw, dtype).reshape(shape)
