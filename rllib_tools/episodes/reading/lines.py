"""Goes through the lines of an episode file, and keeps only the ends of each."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from rllib_tools.episodes.codec import record

# A line is read in pieces, so that one past the limit costs no memory.
_PIECE = 2**20
_ID_KEY = b'"episode_id"'
_OVERLAP = len(_ID_KEY) - 1


class Line(NamedTuple):
    """Where a line, or a record within or across lines, is in the decompressed file.

    Attributes:
        start, end: Its first piece, which is often all of it, and its last bytes.
        num_ids: How often it has the key that each record has once.
    """

    number: int
    offset: int
    size: int
    start: bytes
    end: bytes = b""
    num_ids: int = 0

    @property
    def looks_whole(self) -> bool:
        """Whether it ends as a record does."""
        return self.end.rstrip().endswith((b"]}", b"}}"))

    @property
    def is_one_record(self) -> bool:
        """Whether it seems to hold one whole record, and so needs no salvage."""
        return self.num_ids == 1 and self.looks_whole


def read_lines(stream: io.BufferedReader) -> Iterator[Line]:
    """Yields each line's place and ends."""
    number = offset = 0
    while start := stream.readline(_PIECE):
        size, end, num_ids = len(start), start[-_OVERLAP:], start.count(_ID_KEY)
        while not end.endswith(b"\n"):
            piece = stream.readline(_PIECE)
            if not piece:
                break
            size += len(piece)
            check_size(size)
            joined = end + piece
            end, num_ids = joined[-_OVERLAP:], num_ids + joined.count(_ID_KEY)
        number += 1
        yield Line(number, offset, size, start, end, num_ids)
        offset += size


def check_size(size: int) -> None:
    """Raises if a line of this size is past the format's limit."""
    if size > record.MAX_LINE_BYTES:
        raise ValueError(f"a line is past the limit of {record.MAX_LINE_BYTES / 2**30:g} GiB")
