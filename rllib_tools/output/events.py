"""TensorBoard event files, as bytes.

The few protobuf fields are written here because importing tensorboardX imports torch, its writer
needs a thread for each folder, and it rewrites users' keys.
"""

import functools
import math
import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

import google_crc32c
import numpy as np

from rllib_tools.episodes.series import Series

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def file_name(label: str) -> str:
    """TensorBoard reads the files of a run in the order of their names."""
    return f"events.out.tfevents.{int(time.time())}.rllib_tools.{label}"


def header() -> bytes:
    return _record(_clock() + _field(3, b"brain.Event:2"))


def too_large(values: np.ndarray) -> np.ndarray:
    """Marks the numbers that TensorBoard's float32 would show as infinite when they are not."""
    return np.asarray(np.isfinite(values) & (np.abs(values) > _FLOAT32_MAX))


def scalars(series: Mapping[str, Series]) -> Iterator[bytes]:
    """Yields the events of these tags. Tags with the same steps share one event a step."""
    groups: dict[bytes, dict[str, np.ndarray]] = defaultdict(dict)
    for tag, (steps, values) in series.items():
        fits = ~too_large(values)
        groups[steps[fits].astype(np.int64).tobytes()][tag] = values[fits]
    clock = _clock()
    for key, group in groups.items():
        steps = np.frombuffer(key, np.int64)
        # Each row is one step's Summary: the same bytes but for the last four of each value.
        blanks = [_up_to_number(tag) + bytes(4) for tag in group]
        blank = _field(5, b"".join(blanks))
        ends = len(blank) - sum(map(len, blanks)) + np.cumsum([len(part) for part in blanks])
        slots = (ends[:, None] - np.arange(4, 0, -1)).reshape(-1)
        numbers = np.stack(list(group.values()), axis=1).astype("<f4").view(np.uint8)
        chunk = max(1, 2**22 // len(blank))
        for start in range(0, len(steps), chunk):
            at = steps[start : start + chunk].tolist()
            rows = np.tile(np.frombuffer(blank, np.uint8), (len(at), 1))
            rows[:, slots] = numbers[start : start + chunk]
            yield b"".join(
                _record(b"%b\x10%b%b" % (clock, _varint(step), row.data))
                for step, row in zip(at, rows, strict=True)
            )


def point(step: int, values: Mapping[str, float]) -> bytes:
    """One event with these tags' values."""
    fields = [
        _up_to_number(tag) + struct.pack("<f", value)
        for tag, value in values.items()
        if not _FLOAT32_MAX < abs(value) < math.inf
    ]
    return _record(b"%b\x10%b%b" % (_clock(), _varint(step), _field(5, b"".join(fields))))


def text(tag: str, markdown: str) -> bytes:
    string_tensor = b"\x08\x07" + _field(2, b"") + _field(8, markdown.encode())
    metadata = _field(1, _field(1, b"text"))
    value = _field(1, tag.encode()) + _field(8, string_tensor) + _field(9, metadata)
    return _record(_clock() + _field(5, _field(1, value)))


@functools.lru_cache(maxsize=4096)
def _up_to_number(tag: str) -> bytes:
    """A scalar's entry in a summary, without the float32 that ends it."""
    return _field(1, _field(1, tag.encode()) + b"\x15" + bytes(4))[:-4]


def _clock() -> bytes:
    return b"\x09" + struct.pack("<d", time.time())


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def _record(event: bytes) -> bytes:
    size = struct.pack("<Q", len(event))
    return size + _checksum(size) + event + _checksum(event)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
