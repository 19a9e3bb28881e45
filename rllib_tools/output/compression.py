"""Compresses episode files."""

import gzip
from collections.abc import Iterable, Iterator

import pyarrow

from rllib_tools import checks

SUFFIXES = {None: ".jsonl", "gzip": ".jsonl.gz", "zstd": ".jsonl.zst"}
_PIECE_BYTES = 2**20


def check_compression(compression: object) -> None:
    if compression is not None:
        checks.one_of("compression", compression, ("gzip", "zstd"))


def compress(parts: Iterable[bytes], compression: str | None) -> Iterator[bytes]:
    """Yields pieces that are valid files alone and joined: gzip members or zstd frames."""
    if compression is None:
        yield from parts
        return
    waiting = bytearray()
    for part in parts:
        waiting += part
        if len(waiting) >= _PIECE_BYTES:
            yield _piece(waiting, compression)
            waiting = bytearray()
    if waiting:
        yield _piece(waiting, compression)


def _piece(data: bytearray, compression: str) -> bytes:
    if compression == "gzip":
        return gzip.compress(data, compresslevel=5)
    piece: bytes = pyarrow.Codec("zstd", 3).compress(data, asbytes=True)
    return piece
