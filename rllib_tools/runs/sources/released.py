"""What releases up to 0.3.0 stored of a run, before there was a record."""

import re
import struct
from collections.abc import Iterator
from typing import IO

from rllib_tools.episodes.reading import streams
from rllib_tools.output.folder import Folder
from rllib_tools.runs import figures
from rllib_tools.runs.iterations import figures_in
from rllib_tools.runs.settings import Settings

EVENT_FILE = re.compile(
    r"(?P<folder>.+)/(?P<name>results/events\.out\.tfevents\.\d+\.rllib_tools\."
    r"(?P<run_id>run-[0-9a-f]+)[^/]*)"
)
# No result is this long, so such a length is damage.
_MAX_EVENT_BYTES = 2**28
# In an event, a scalar is its tag's length, the tag, and a float32, each after a marker.
_SCALAR = re.compile(rb"\n(.)([^\x00-\x1f]+)\x15(.{4})", re.DOTALL)


def event_rows(
    folder: Folder, names: list[str], keys: dict[str, str]
) -> Iterator[dict[str, float]]:
    """Yields the figures that `LogResults` wrote for TensorBoard, in the order of writing.

    It finds the tags in the bytes, since tensorboardX's messages would import torch.
    """
    for name in names:
        with streams.open_utf8(folder.filesystem, (folder / name).path) as stream:
            for event in _events(stream):
                values = {
                    tag.decode(errors="replace"): struct.unpack("<f", number)[0]
                    for length, tag, number in _SCALAR.findall(event)
                    if length[0] == len(tag)
                }
                if figures.KEYS["iteration"][0] in values:
                    yield figures_in(values, keys)


def listed_parts(folder: Folder, run_id: str | None) -> Settings:
    """The connectors and callbacks that 0.3.0 listed in a text file, a line each."""
    name = f"params/{run_id}_parts.txt"
    if not re.fullmatch(r"run-\w+", run_id or "") or not folder.exists(name):
        return Settings()
    text = folder.read(name).decode()
    return Settings({}, re.findall(r"connector (.*)", text), re.findall(r"callback (.*)", text))


def _events(stream: IO[bytes]) -> Iterator[bytes]:
    """Yields each whole record: it has a length and a checksum before it, and a checksum after."""
    while True:
        size = int.from_bytes(stream.read(12)[:8], "little")
        if size > _MAX_EVENT_BYTES:
            return
        record = stream.read(size + 4)
        if len(record) < size + 4:
            return
        yield record[:size]
