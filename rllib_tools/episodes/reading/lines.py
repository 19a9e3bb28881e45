"""Finds the records of an episode file, also if they are torn, joined by `cat` or indented."""

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rllib_tools.episodes.codec import record

# A line is read in pieces, so that one past the limit costs no memory.
_PIECE = 2**20
_ID_KEY = b'"episode_id"'
_OVERLAP = len(_ID_KEY) - 1
# Gives the bytes at an offset and of a size.
Reread = Callable[[int, int], bytes]

# White space and byte order marks.
BLANK = b" \t\r\n\xef\xbb\xbf"
# Where the next object starts after a torn one: with a line, or with our first two keys.
_START = re.compile(r'^\{|\{"format":\d+,"episode_id":', re.MULTILINE)


class Line(NamedTuple):
    """Where a line, or a record within or across lines, is in the decompressed file."""

    number: int
    offset: int
    size: int
    start: bytes  # its first piece, which is often all of it
    end: bytes = b""  # its last bytes
    num_ids: int = 0  # how often it has the key that each record has once

    @property
    def looks_whole(self) -> bool:
        return self.end.rstrip().endswith((b"]}", b"}}"))


def read_records(stream: io.BufferedReader, reread: Reread) -> Iterator[Line]:
    """Yields the place of each record, also of one that does not have a line to itself."""
    remaining = _read_lines(stream)
    for line in remaining:
        is_indented = line.start.strip(BLANK) == b"{"
        if is_indented or line.num_ids > 1:
            size = line.size + (sum(each.size for each in remaining) if is_indented else 0)
            _check_size(size)
            text = reread(line.offset, size)
            # In Latin-1 each byte is one character, so the positions are offsets in the file.
            for below, start, end in json_objects(text.decode("latin-1")):
                own = text[start:end]
                yield Line(line.number + below, line.offset + start, len(own), own, own[-8:])
        elif line.num_ids or line.size > len(line.start) or line.start.strip(BLANK):
            yield line


def json_objects(text: str) -> Iterator[tuple[int, int, int]]:
    """Yields the line (from 0), start and end of each top-level object, whole or torn."""
    decoder, line, previous, start = json.JSONDecoder(), 0, 0, text.find("{")
    while start >= 0:
        try:
            end = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            following = _START.search(text, start + 1)
            end = following.start() if following else len(text)
        line += text.count("\n", previous, start)
        yield line, start, end
        previous, start = start, text.find("{", end)


def _read_lines(stream: io.BufferedReader) -> Iterator[Line]:
    number = offset = 0
    while start := stream.readline(_PIECE):
        size, end, num_ids = len(start), start[-_OVERLAP:], start.count(_ID_KEY)
        while not end.endswith(b"\n") and (piece := stream.readline(_PIECE)):
            size += len(piece)
            _check_size(size)
            joined = end + piece
            end, num_ids = joined[-_OVERLAP:], num_ids + joined.count(_ID_KEY)
        number += 1
        yield Line(number, offset, size, start, end, num_ids)
        offset += size


def _check_size(size: int) -> None:
    if size > record.MAX_LINE_BYTES:
        raise ValueError(f"a line is past the limit of {record.MAX_LINE_BYTES / 2**30:g} GiB")
