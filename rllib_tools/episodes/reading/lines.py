"""Finds the records of an episode file, also if they are torn, joined by `cat` or indented."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import orjson

from rllib_tools.episodes.codec import record

# A line is read in pieces, so that one past the limit costs no memory.
_PIECE = 2**20
_ID_KEY = b'"episode_id"'
_OVERLAP = len(_ID_KEY) - 1
# Gives the bytes at an offset and of a size.
Reread = Callable[[int, int], bytes]

# White space and byte order marks.
BLANK = b" \t\r\n\xef\xbb\xbf"
# Inside a record, an object follows only a colon, a comma or a bracket.
_JOINED = re.compile(rb'(?<![:,\[ \t\\])\{"[a-z_]+":')
# After a tear, a record can follow one of those too.
_OUR_START = re.compile(rb'\{"format":\d+,"episode_id":')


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


def read_records(stream: io.BufferedReader, reread: Reread) -> Iterator[Line]:
    """Yields the place of each record, also of one that does not have a line to itself."""
    remaining = _read_lines(stream)
    for line in remaining:
        if line.num_ids == 1 and line.looks_whole:
            yield line
        else:
            yield from _salvage(line, remaining, reread)


def _read_lines(stream: io.BufferedReader) -> Iterator[Line]:
    """Yields each line's place and ends."""
    number = offset = 0
    while start := stream.readline(_PIECE):
        size, end, num_ids = len(start), start[-_OVERLAP:], start.count(_ID_KEY)
        while not end.endswith(b"\n"):
            piece = stream.readline(_PIECE)
            if not piece:
                break
            size += len(piece)
            _check_size(size)
            joined = end + piece
            end, num_ids = joined[-_OVERLAP:], num_ids + joined.count(_ID_KEY)
        number += 1
        yield Line(number, offset, size, start, end, num_ids)
        offset += size


def _check_size(size: int) -> None:
    """Raises if a line of this size is past the format's limit."""
    if size > record.MAX_LINE_BYTES:
        raise ValueError(f"a line is past the limit of {record.MAX_LINE_BYTES / 2**30:g} GiB")


def _salvage(line: Line, later: Iterator[Line], reread: Reread) -> Iterator[Line]:
    """Yields what may be records, from a line that is not one. It may use up `later` lines."""
    while line.start.strip(BLANK) == b"{":
        block = line
        for line in later:
            if line.start.startswith((b"{", codecs.BOM_UTF8)):  # the block was torn
                yield block
                break
            block = block._replace(size=block.size + line.size)
            _check_size(block.size)
            if line.start.rstrip(BLANK) == b"}":
                yield block
                return
        else:
            yield block
            return
    if line.num_ids > 1:
        yield from _part(line, reread(line.offset, line.size))
    elif line.size > len(line.start) or line.start.strip(BLANK):
        yield line


def _part(line: Line, text: bytes) -> Iterator[Line]:
    """Parts records that share a line, as after `cat` of a file with no last newline."""
    for start, end in _spans(text, _JOINED, 0, len(text)):
        ours = _spans(text, _OUR_START, start, end)
        for a, b in [(start, end)] if len(ours) > 1 and _is_json(text[start:end]) else ours:
            if text[a:b].strip(BLANK):
                yield Line(line.number, line.offset + a, b - a, text[a:b], text[a:b][-8:])


def _spans(text: bytes, opening: re.Pattern[bytes], start: int, end: int) -> list[tuple[int, int]]:
    starts = (match.start() for match in opening.finditer(text, start + 1, end))
    return list(itertools.pairwise([start, *starts, end]))


def _is_json(text: bytes) -> bool:
    try:
        orjson.loads(text.strip(BLANK))
    except orjson.JSONDecodeError:
        return False
    return True
