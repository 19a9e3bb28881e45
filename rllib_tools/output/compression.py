"""Compresses episode files."""

import gzip
from collections.abc import Iterable, Iterator

import pyarrow

from rllib_tools.episodes.reading.streams import GZIP_MAGIC, ZSTD_MAGIC
from rllib_tools.support import checks

SUFFIXES = {None: ".jsonl", "gzip": ".jsonl.gz", "zstd": ".jsonl.zst"}
_PIECE_BYTES = 2**20
_ALONE_BYTES = 2**16


def check_compression(compression: object) -> None:
    """Raises unless this is None or the name of a compression that we write."""
    if compression is not None:
        checks.one_of("compression", compression, ("gzip", "zstd"))


def compress_early(part: bytes, compression: str | None) -> bytes:
    """Compresses a part of a line where it is made, unless it is too small to do well alone."""
    if compression is None or len(part) < _ALONE_BYTES:
        return part
    return _piece(part, compression)


def compress(parts: Iterable[bytes], compression: str | None) -> Iterator[bytes]:
    """Compresses parts into gzip members or zstd frames, which are valid files alone and joined."""
    if compression is None:
        yield from parts
        return
    waiting = bytearray()
    for part in parts:
        compressed = part.startswith((GZIP_MAGIC, ZSTD_MAGIC))  # by `compress_early`
        if not compressed:
            waiting += part
        if waiting and (compressed or len(waiting) >= _PIECE_BYTES):
            yield _piece(waiting, compression)
            waiting = bytearray()
        if compressed:
            yield part
    if waiting:
        yield _piece(waiting, compression)


def _piece(data: bytes | bytearray, compression: str) -> bytes:
    if compression == "gzip":
        return gzip.compress(data, compresslevel=5)
    piece: bytes = pyarrow.Codec("zstd", 3).compress(data, asbytes=True)
    return piece
