"""TensorBoard event files, as bytes.

tensorboardX gives the messages. Its writer needs a thread for each folder and rewrites users' keys,
so the framing is ours. It imports torch, so it is imported only when an event is made.
"""

import json
import math
import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import google_crc32c
import numpy as np

from rllib_tools.episodes.series.flatten import Series

if TYPE_CHECKING:
    from tensorboardX.proto.event_pb2 import Event

_OUR_PLUGIN = "rllib_tools"
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def file_name(label: str) -> str:
    """A name for a new event file. TensorBoard reads a run's files in the order of their names."""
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
    event = _event(step=step)
    for tag, value in values.items():
        is_too_large = _FLOAT32_MAX < abs(value) < math.inf
        if not is_too_large:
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


def data(facts: Mapping[str, object]) -> bytes:
    """One event with facts for `read`. TensorBoard has no plugin of this name, and skips it."""
    metadata = {"plugin_data": {"plugin_name": _OUR_PLUGIN, "content": json.dumps(facts).encode()}}
    event = _event()
    event.summary.value.add(tag=_OUR_PLUGIN, metadata=metadata)
    return _record(event)


def read(contents: bytes) -> tuple[dict[str, Series], dict[str, Any]]:
    from tensorboardX.proto.event_pb2 import Event

    steps: dict[str, list[int]] = defaultdict(list)
    values: dict[str, list[float]] = defaultdict(list)
    facts: dict[str, Any] = {}
    position = 0
    while position < len(contents):
        # As `_record` writes it: a size of 8 bytes, a checksum of 4, the event and a checksum.
        (size,) = struct.unpack_from("<Q", contents, position)
        start = position + 8 + 4
        event, position = Event.FromString(contents[start : start + size]), start + size + 4
        for value in event.summary.value:
            if value.HasField("simple_value"):
                steps[value.tag].append(event.step)
                values[value.tag].append(value.simple_value)
            elif value.metadata.plugin_data.plugin_name == _OUR_PLUGIN:
                facts = json.loads(value.metadata.plugin_data.content)
    return {tag: Series(np.array(steps[tag]), np.array(values[tag])) for tag in steps}, facts


def _event(**fields: object) -> "Event":
    from tensorboardX.proto.event_pb2 import Event

    return Event(wall_time=time.time(), **fields)


def _record(event: "Event") -> bytes:
    message: bytes = event.SerializeToString()
    size = struct.pack("<Q", len(message))
    return size + _checksum(size) + message + _checksum(message)


def _checksum(part: bytes) -> bytes:
    """The masked CRC of the TFRecord format."""
    crc = google_crc32c.value(part)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
