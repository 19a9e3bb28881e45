"""An evaluation's episodes on their way into a file."""

import contextlib
import os
import posixpath
import re
import tempfile
from collections.abc import Iterable
from typing import IO, NamedTuple

from rllib_tools.episodes.episode import Episode, timestamp, with_fields
from rllib_tools.output.compression import SUFFIXES, compress
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Call, Tally, Write

MAX_IN_MEMORY_BYTES = 256 * 2**20
_SPILL_BYTES = 2**20


class _Span(NamedTuple):
    """Where an episode's steps are in the temporary file."""

    offset: int
    size: int


class Spool:
    """Holds an evaluation's encoded steps by index, until all episodes are in and can be written.

    Past a megabyte they go to a temporary file, so that memory does not follow the number of
    episodes. If that disk is full they stay in memory, up to `MAX_IN_MEMORY_BYTES`.
    """

    def __init__(self) -> None:
        self.size = 0
        self._places: dict[int, bytes | _Span] = {}
        self._in_memory = 0
        self._file: IO[bytes] | None = None

    def __contains__(self, index: object) -> bool:
        return index in self._places

    def add(self, index: int, steps: bytes) -> None:
        """Holds an episode's steps.

        If there is no room anywhere, its index is not `in` the spool.
        """
        is_too_much = self._in_memory + len(steps) > _SPILL_BYTES
        place = self._spill(steps) if is_too_much else None
        if place is None:
            if self._in_memory + len(steps) > MAX_IN_MEMORY_BYTES:
                return
            self._in_memory += len(steps)
        self._places[index] = place or steps
        self.size += len(steps)

    def get(self, index: int) -> bytes:
        """The steps that were added under this index."""
        place = self._places[index]
        if isinstance(place, bytes):
            return place
        assert self._file is not None
        self._file.seek(place.offset)
        return self._file.read(place.size)

    def close(self) -> None:
        """Removes the temporary file."""
        if self._file is not None:
            self._file.close()

    def _spill(self, steps: bytes) -> _Span | None:
        with contextlib.suppress(OSError):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            offset = self._file.seek(0, os.SEEK_END)
            if self._file.write(steps) == len(steps):
                return _Span(offset, len(steps))
        return None


class Stamp(NamedTuple):
    """The run's identity. Runners do not know it, so it is added when episodes are written."""

    run_id: str
    trial: str
    env_steps: int

    def on(self, episode: Episode, **more: object) -> Episode:
        """The episode with these fields, the time of writing, and any others that are given."""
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
    """The write that keeps the pickle of an env in a run's envs/."""
    parent, name = posixpath.split(str(env_file(run_id, digest)))
    folder = run_folder / parent

    return Call(lambda: folder.write(name, pickled), "the env, for `replay --trust`", tally)
