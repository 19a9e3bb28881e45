"""Holds, compresses and writes an evaluation's episodes."""

import contextlib
import gzip
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import pyarrow

from rllib_tools.episodes.episode import Episode, timestamp, with_fields
from rllib_tools.episodes.reading.streams import GZIP_MAGIC, ZSTD_MAGIC
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Call, Tally, Write
from rllib_tools.support import arguments

MAX_IN_MEMORY_BYTES = 256 * 2**20
_SPILL_BYTES = 2**20
SUFFIXES = {None: ".jsonl", "gzip": ".jsonl.gz", "zstd": ".jsonl.zst"}
_PIECE_BYTES = 2**20
_ALONE_BYTES = 2**16


class Spool:
    """Holds an evaluation's encoded steps by index, until all episodes are in and can be written.

    Past a megabyte they go to a temporary file, so that memory does not follow the number of
    episodes. If that disk is full they stay in memory, up to `MAX_IN_MEMORY_BYTES`.
    """

    def __init__(self) -> None:
        self.size = 0
        # The steps themselves, or their offset and size in the temporary file.
        self._places: dict[int, bytes | tuple[int, int]] = {}
        self._in_memory = 0
        self._file: IO[bytes] | None = None

    def __contains__(self, index: object) -> bool:
        return index in self._places

    def add(self, index: int, steps: bytes) -> None:
        """Holds an episode's steps. If there is no room anywhere, its index is not `in` this."""
        is_too_much = self._in_memory + len(steps) > _SPILL_BYTES
        place = self._spill(steps) if is_too_much else None
        if place is None:
            if self._in_memory + len(steps) > MAX_IN_MEMORY_BYTES:
                return
            self._in_memory += len(steps)
        self._places[index] = place or steps
        self.size += len(steps)

    def get(self, index: int) -> bytes:
        place = self._places[index]
        if isinstance(place, bytes):
            return place
        assert self._file is not None
        offset, size = place
        self._file.seek(offset)
        return self._file.read(size)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _spill(self, steps: bytes) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            offset = self._file.seek(0, os.SEEK_END)
            if self._file.write(steps) == len(steps):
                return offset, len(steps)
        return None


class Stamp(NamedTuple):
    """The run's identity. Runners do not know it, so it is added when episodes are written."""

    run_id: str
    trial: str
    env_steps: int

    def on(self, episode: Episode, **more: object) -> Episode:
        own = {"run_id": self.run_id, "trial": self.trial, "env_steps_trained": self.env_steps}
        return with_fields(episode, **{**own, "written_at": timestamp(), **more})


def publish_episodes(
    folder: Folder, stem: str, parts: Iterable[bytes], compression: str | None
) -> str:
    """Writes encoded lines to a file that appears whole or not at all, and returns its path."""
    with folder.publish(stem, SUFFIXES[compression]) as draft:
        draft.file.writelines(compress(parts, compression))
    return str(folder / draft.name)


def env_file(run_id: str | None, digest: str | None) -> str | None:
    """The file of a kept env within the run folder, or None if these fields cannot be a name."""
    name = f"{run_id}_{digest}"
    return f"envs/{name}.pkl" if re.fullmatch(r"run-\w+_env-\w+", name) else None


def env_write(run_folder: Folder, run_id: str, digest: str, pickled: bytes, tally: Tally) -> Write:
    file = run_folder / str(env_file(run_id, digest))
    return Call(
        lambda: file.parent.write(file.name, pickled), "the env, for `replay --trust`", tally
    )


def check_compression(compression: object) -> None:
    if compression is not None:
        arguments.one_of("compression", compression, ("gzip", "zstd"))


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
