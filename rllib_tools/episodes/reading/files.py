"""Finds episode files and reads records from known places in them."""

import contextlib
import io
import re
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow
import pyarrow.fs

from rllib_tools.episodes import incidents
from rllib_tools.episodes.errors import EpisodeFileError
from rllib_tools.episodes.reading import streams
from rllib_tools.support.paths import Readable, describe, display, locate_record

_NAME = re.compile(r"[^.].*\.(jsonl|ndjson)(\.gz|\.zst|\.zstd)?", re.IGNORECASE)
# A run's record. Further ones in a folder have a mark, as in run_2.json and results_2.jsonl.
RECORD = re.compile(r"(?P<folder>.*)/(?P<name>run(?P<mark>(_\w+)?)\.json)")
RESULTS = re.compile(r"(?P<folder>.*)/(?P<name>results(?P<mark>(_\w+)?)(/part_\d+)?\.jsonl)")
_INCIDENTS = re.compile(rf"/{incidents.FOLDER}/iter_\d+_({'|'.join(incidents.REASONS)})[^/]*$")


@dataclass(frozen=True, eq=False)
class EpisodeFile:
    """An episode file on any filesystem. Its `version` changes when the file does."""

    filesystem: pyarrow.fs.FileSystem
    path: str
    version: object = None

    def __str__(self) -> str:
        return display(self.filesystem, self.path)

    @property
    def holds_incidents(self) -> bool:
        """Whether a run wrote incidents to it. Users may have a folder of that name for others."""
        return _INCIDENTS.search(self.path) is not None

    @property
    def run_folder(self) -> str:
        """The run folder, or "" if this file is not where a run would put it."""
        if self.holds_incidents:
            return self.path.rpartition(f"/{incidents.FOLDER}/")[0]
        return self.path.rpartition("/episodes/")[0]


class Found(NamedTuple):
    """The episode files at or under a path, and whether that path is itself the file."""

    files: list[EpisodeFile]
    is_file: bool
    others: dict[str, int]  # the size of each other file, by its path


def find_files(path: Readable) -> Found:
    name = describe(path)
    try:
        filesystem, inner = locate_record(path)
        own = filesystem.get_file_info(inner)
        if own.is_file:
            return Found([EpisodeFile(filesystem, inner, (own.size, own.mtime_ns))], True, {})
        found = None
        if own.type == pyarrow.fs.FileType.Directory:
            # A run that is training removes old traces while we list.
            selector = pyarrow.fs.FileSelector(inner, recursive=True, allow_not_found=True)
            found = filesystem.get_file_info(selector)
    except TypeError:
        raise
    except Exception as error:  # an fsspec filesystem raises those of its own library
        raise EpisodeFileError(f"Cannot open {name}: {error}") from error
    if found is None:
        raise EpisodeFileError(
            f"{name} does not exist. Give an episode file, a run folder such as "
            "`algorithm.logdir`, or an experiment folder. For a result of Tune, give `result` "
            "itself: on an object store, `result.path` has no scheme."
        )
    others = {info.path: info.size for info in found if info.is_file}
    files = []
    for info in found:
        # Without a record beside it, results.jsonl is a name that a user gave to episodes.
        match = RESULTS.fullmatch(info.path)
        are_results = match and f"{match['folder']}/run{match['mark']}.json" in others
        if info.is_file and _NAME.fullmatch(info.base_name) and not are_results:
            files.append(EpisodeFile(filesystem, info.path, (others.pop(info.path), info.mtime_ns)))
    return Found(sorted(files, key=lambda file: file.path), False, others)


class Cursor(contextlib.ExitStack):
    """Reads ranges of decompressed files, and keeps the latest file open between reads."""

    _file: EpisodeFile | None = None
    _stream: io.BufferedReader
    _position = 0

    def read(self, file: EpisodeFile, offset: int, size: int) -> bytes:
        reusable = file is self._file and (offset >= self._position or self._stream.seekable())
        self._file = None  # a read that fails leaves the position unknown
        if not reusable:
            self.close()
            self._stream = self.enter_context(streams.open_utf8(file.filesystem, file.path))
            self._position = 0
        if offset != self._position and self._stream.seekable():
            self._stream.seek(offset)
        else:  # a compressed stream has to be read up to there
            left = offset - self._position
            while left > 0 and (piece := self._stream.read(min(left, 2**20))):
                left -= len(piece)
        text = self._stream.read(size)
        self._file, self._position = file, offset + len(text)
        return text
