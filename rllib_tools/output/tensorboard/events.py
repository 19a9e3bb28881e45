"""TensorBoard event files, as bytes.

tensorboardX gives the messages. Its writer needs a thread for each folder and rewrites users' keys,
so the framing is ours. It imports torch, so it is imported only when an event is made.
"""

import math
import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import google_crc32c
import numpy as np

from rllib_tools.episodes.series.flatten import Series

if TYPE_CHECKING:
    from tensorboardX.proto.event_pb2 import Event

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def file_name(label: str) -> str:
    """TensorBoard reads the files of a run in the order of their names."""
    return f"events.out.tfevents.{int(time.time())}.rllib_tools.{label}"


def header() -> bytes:
    return _record(_event(file_version="brain.Event:2"))


def too_large(values: np.ndarray) -> np.ndarray:
    """Marks the numbers that TensorBoard's float32 would show as infinite when they are not."""
    return np.asarray(np.isfinite(values) & (np.abs(values) > _FLOAT32_MAX))


def scalars(series: Mapping[str, Series]) -> Iterator[bytes]:
    """Yields the events of these tags. Tags with the same steps share one event a step."""
    groups: dict[tuple[int, ...], dict[str, list[float]]] = defaultdict(dict)
    for tag, (steps, values) in series.items():
        fits = ~too_large(values)
        groups[tuple(steps[fits].tolist())][tag] = values[fits].tolist()
    for at, group in groups.items():
        event = _event()
        entries = [event.summary.value.add(tag=tag) for tag in group]
        for step, *numbers in zip(at, *group.values(), strict=True):
            event.step = step
            for entry, number in zip(entries, numbers, strict=True):
                entry.simple_value = number
            yield _record(event)


def point(step: int, values: Mapping[str, float]) -> bytes:
    """One event with these tags' values."""
    event = _event(step=step)
    for tag, value in values.items():
        if not _FLOAT32_MAX < abs(value) < math.inf:
            event.summary.value.add(tag=tag, simple_value=value)
    return _record(event)


def text(tag: str, markdown: str) -> bytes:
    event = _event()
    event.summary.value.add(
        tag=tag,
        tensor={"dtype": "DT_STRING", "string_val": [markdown.encode()], "tensor_shape": {}},
        metadata={"plugin_data": {"plugin_name": "text"}},
    )
    return _record(event)


def read(data: bytes) -> tuple[dict[str, Series], str]:
    """The scalars by tag of a file that we wrote, and its text."""
    from tensorboardX.proto.event_pb2 import Event

    points: dict[str, list[tuple[int, float]]] = defaultdict(list)
    card, position = "", 0
    while position < len(data):
        (size,), start = struct.unpack_from("<Q", data, position), position + 12
        event, position = Event.FromString(data[start : start + size]), start + size + 4
        for value in event.summary.value:
            if value.HasField("tensor"):
                card = value.tensor.string_val[0].decode()
            else:
                points[value.tag].append((event.step, value.simple_value))
    return {
        tag: Series(*map(np.array, zip(*own, strict=True))) for tag, own in points.items()
    }, card


def _event(**fields: object) -> "Event":
    from tensorboardX.proto.event_pb2 import Event

    return Event(wall_time=time.time(), **fields)


def _record(event: "Event") -> bytes:
    data: bytes = event.SerializeToString()
    size = struct.pack("<Q", len(data))
    return size + _checksum(size) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
