"""Finds the records in an episode file, however it was saved, torn or joined."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import orjson

from rllib_tools.episodes import record

# Gives the bytes at an offset and of a size.
Reread = Callable[[int, int], bytes]

# Of a longer line only the start is kept. That is quicker, and one past the limit costs no memory.
_PIECE = 2**18
_BLANK = b" \t\r\n\xef\xbb\xbf"
# Inside a record, an object follows only a colon, a comma or a bracket.
_GLUED = re.compile(rb'(?<![:,\[ \t\\])\{"[a-z_]+":')
# After a tear, a record can follow one of those too.
_OUR_START = re.compile(rb'\{"format":\d+,"episode_id":')
_ID_KEY = b'"episode_id"'
_OVERLAP = len(_ID_KEY) - 1
_USUAL_SUMMARY = 2**12


class Line(NamedTuple):
    """Where a record is in the decompressed file.

    Attributes:
        text: The record, or the start of it.
        tail: Its last bytes, if `text` is only the start.
        later_ids: How many episode ids come after `text`.
    """

    number: int
    offset: int
    size: int
    text: bytes
    tail: bytes = b""
    later_ids: int = 0


def split_records(stream: io.BufferedReader, reread: Reread) -> Iterator[Line]:
    """Yields each record, be it one line, a part of one, or many as plain `jq` prints it."""
    block: Line | None = None
    for line in _split_lines(stream):
        bare = line.text.rstrip(_BLANK) if line.size < 16 else line.text
        if block is not None and not line.text.startswith((b"{", codecs.BOM_UTF8)):
            block = block._replace(size=block.size + line.size)
            _check_size(block.size)
            if bare == b"}":
                yield block
                block = None
            continue
        if block is not None:
            yield block
        block = line if bare.lstrip(_BLANK) == b"{" else None
        if block is None and bare:
            yield from _unglue(line, reread)
    if block is not None:
        yield block


def _split_lines(stream: io.BufferedReader) -> Iterator[Line]:
    number = offset = 0
    while text := stream.readline(_PIECE):
        size, tail, ids = len(text), text[-_OVERLAP:], 0
        while not tail.endswith(b"\n") and (piece := stream.readline(_PIECE)):
            size += len(piece)
            _check_size(size)
            ids += (_ID_KEY in tail + piece[:_OVERLAP]) + _count_ids(piece)
            tail = (tail + piece[-_OVERLAP:])[-_OVERLAP:]
        number += 1
        yield Line(number, offset, size, text, tail if size > len(text) else b"", ids)
        offset += size


def _unglue(line: Line, reread: Reread) -> Iterator[Line]:
    """Parts records that share a line, as after `cat` of a file with no last newline."""
    if _count_ids(line.text) + line.later_ids < 2:
        if line.tail or not line.text.isspace():
            yield line
        return
    text = reread(line.offset, line.size) if line.tail else line.text
    for start, end in _spans(text, _GLUED, 0, len(text)):
        ours = _spans(text, _OUR_START, start, end)
        for a, b in [(start, end)] if len(ours) > 1 and _is_json(text[start:end]) else ours:
            if text[a:b].strip(_BLANK):
                yield Line(line.number, line.offset + a, b - a, text[a:b])


def _count_ids(text: bytes) -> int:
    early = text.count(_ID_KEY, 0, _USUAL_SUMMARY + _OVERLAP)
    # Numbers and base64 have no underscore, and one byte is found many times faster.
    before = _ID_KEY.index(b"_")
    start = text.find(b"_", _USUAL_SUMMARY + before) - before
    if start < 0 or text.rfind(_ID_KEY, start) < 0:  # twice as fast as `count`
        return early
    return early + text.count(_ID_KEY, start)


def _spans(text: bytes, opening: re.Pattern[bytes], start: int, end: int) -> list[tuple[int, int]]:
    starts = (match.start() for match in opening.finditer(text, start + 1, end))
    return list(itertools.pairwise([start, *starts, end]))


def _is_json(text: bytes) -> bool:
    try:
        orjson.loads(trim(text))
    except orjson.JSONDecodeError:
        return False
    return True


def trim(text: bytes) -> bytes:
    """Drops byte order marks. JSON itself allows the white space."""
    return text if text.startswith(b"{") and text.endswith(b"\n") else text.strip(_BLANK)


def _check_size(size: int) -> None:
    if size > record.MAX_LINE_BYTES:
        raise ValueError(f"a line is past the limit of {record.MAX_LINE_BYTES / 2**30:g} GiB")
