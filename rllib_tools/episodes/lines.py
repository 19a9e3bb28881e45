"""Finds the records in an episode file, however it was compressed, saved or joined."""

import codecs
import contextlib
import gzip
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson
import pyarrow
import pyarrow.fs

from rllib_tools.episodes import record

_BUFFER = 2**20
# A longer line is measured before it is kept, so that one past the limit costs no memory.
_LONG_LINE = 2**25
_BLANK = b" \t\r\n\xef\xbb\xbf"
# Inside a record, an object follows only a colon, a comma or a bracket.
_GLUED = re.compile(rb'(?<![:,\[ \t\\])\{"[a-z_]+":')
# After a tear, a record can follow one of those too.
_OUR_START = re.compile(rb'\{"format":\d+,"episode_id":')
_ID_KEY = b'"episode_id"'


class Line(NamedTuple):
    """Where a record is in the decompressed file, and its text or else the start of that."""

    number: int
    offset: int
    size: int
    text: bytes


class _Utf8(io.RawIOBase):
    """Reads UTF-16, which is what `>` writes in Windows PowerShell, as UTF-8."""

    def __init__(self, source: Any) -> None:
        self._text = io.TextIOWrapper(source, "utf-16", newline="")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._text.read(len(buffer) // 4).encode()
        buffer[: len(data)] = data
        return len(data)


class _Pieces(io.RawIOBase):
    """Reads a decompressor piecewise, so that damage loses only what comes after it."""

    def __init__(self, read: Any) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(min(len(buffer), 2**16))
        buffer[: len(data)] = data
        return len(data)


def _zstd_reader(filesystem: pyarrow.fs.FileSystem, path: str) -> Callable[[int], bytes]:
    def open_stream() -> Any:
        return pyarrow.CompressedInputStream(filesystem.open_input_file(path), "zstd")

    stream, position, damaged = open_stream(), 0, False

    def read(size: int) -> bytes:
        nonlocal stream, position, damaged
        try:
            data: bytes = stream.read(1 if damaged else size)
        except OSError:
            if damaged:
                raise
            # pyarrow drops the good part of a read that meets damage, so that is read again.
            stream, damaged = open_stream(), True
            for start in range(0, position, _BUFFER):
                stream.read(min(_BUFFER, position - start))
            data = stream.read(1)
        position += len(data)
        return data

    return read


@contextlib.contextmanager
def open_text(filesystem: pyarrow.fs.FileSystem, path: str) -> Iterator[io.BufferedReader]:
    """Opens a file as UTF-8 bytes. Its first bytes tell the compression, whatever its name."""
    with filesystem.open_input_file(path) as file:
        magic = file.read(4)
        file.seek(0)
        source: Any = file
        if magic.startswith(b"\x1f\x8b"):
            source = _Pieces(gzip.GzipFile(fileobj=file).read1)
        elif magic == b"\x28\xb5\x2f\xfd":
            source = _Pieces(_zstd_reader(filesystem, path))
        stream = io.BufferedReader(source, _BUFFER)
        if stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            stream = io.BufferedReader(_Utf8(stream), _BUFFER)
        yield stream


def skip(stream: io.BufferedReader, count: int) -> None:
    if stream.seekable():
        stream.seek(count, io.SEEK_CUR)
        return
    while count > 0 and (piece := stream.read(min(count, _BUFFER))):
        count -= len(piece)


def split_records(stream: io.BufferedReader) -> Iterator[Line]:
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
            yield from _unglue(line)
    if block is not None:
        yield block


def _split_lines(stream: io.BufferedReader) -> Iterator[Line]:
    number = offset = 0
    while text := stream.readline(_LONG_LINE):
        size, piece = len(text), text
        while not piece.endswith(b"\n") and (piece := stream.readline(_LONG_LINE)):
            size += len(piece)
            _check_size(size)
        number += 1
        yield Line(number, offset, size, text)
        offset += size


def _unglue(line: Line) -> Iterator[Line]:
    """Parts records that share a line, as after `cat` of a file with no last newline."""
    text = line.text
    if line.size > len(text):
        yield line
    elif text.rfind(_ID_KEY, text.find(_ID_KEY) + 1) < 0:  # twice as fast as `find`
        if not text.isspace():
            yield line
    else:
        for start, end in _spans(text, _GLUED, 0, len(text)):
            ours = _spans(text, _OUR_START, start, end)
            for a, b in [(start, end)] if len(ours) > 1 and _is_json(text[start:end]) else ours:
                if text[a:b].strip(_BLANK):
                    yield Line(line.number, line.offset + a, b - a, text[a:b])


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
