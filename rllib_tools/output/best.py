"""The folder best/: a checkpoint, and best.json, which names it."""

import contextlib
import dataclasses
import json
import posixpath
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow.fs

from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.write import Heartbeat
from rllib_tools.support.log import WarnOnce

POINTER = "best.json"
# We delete what has such a name, so it must be one that only we would give.
_CHECKPOINT = re.compile(r"iter_\d{6,}(_[0-9a-f]{8})?(_\d+)?")
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")


@dataclass(frozen=True)
class Best:
    """The contents of best.json.

    `first_run_id` is the first run in this run's chain of restores, which may be this run. Files of
    0.2.0 and earlier lack it.
    """

    metric: str
    mode: str
    value: float
    iteration: int
    episodes: str | None
    run_id: str
    checkpoint: str = ""
    path: str = ""
    first_run_id: str | None = None


@dataclass(frozen=True)
class Lineage:
    """The ids of the runs in a chain of restores, oldest first, and their best/ folders."""

    runs: Sequence[str]
    folders: Sequence[str]

    def includes(self, best: Best) -> bool:
        """Whether it is the best of one of these runs, or of another that was restored from them.

        A run that is pre-empted before its next checkpoint is in no checkpoint's list of runs.
        """
        return best.run_id in self.runs or best.first_run_id in self.runs


# Gives the best in a folder, if that is of this lineage and metric.
_Reader = Callable[[Folder], Best | None]


class BestFolder:
    """Decides whether a value is a new best, and stores its checkpoint.

    It compares with the stored `best.json`, which may be newer than the checkpoint that was
    restored. `gain` returns by how much its first argument is better than its second.
    """

    def __init__(self, home: Folder, gain: Callable[[float, float], float], warn: WarnOnce) -> None:
        self._home = home
        self._gain = gain
        self._warn = warn
        self._started = time.time()
        # The checkpoints that we have replaced or failed to finish, which no other run is writing.
        self._disposable: set[str] = set()

    def offer(self, new: Best, checkpoint: Folder, lineage: Lineage, progress: Heartbeat) -> float:
        """Stores the checkpoint if it is strictly better, and returns the best value."""

        def read_ours(folder: Folder) -> Best | None:
            found = read_pointer(folder)
            if found is None or (found.metric, found.mode) != (new.metric, new.mode):
                return None
            return found if lineage.includes(found) else None

        new = dataclasses.replace(new, first_run_id=lineage.runs[0])
        folder = self._own_folder(lineage, read_ours)
        stored = read_ours(folder)
        source, best = (folder, stored) if stored else self._inherit(lineage, read_ours)
        if best is None or self._gain(new.value, best.value) > 0:
            return self._replace(folder, new, checkpoint, progress, read_ours)
        if stored is None:
            return self._replace(folder, best, source / best.checkpoint, progress, read_ours)
        if stored.path != str(folder / stored.checkpoint):
            _write(folder, _moved(stored, folder))
        return best.value

    def _own_folder(self, lineage: Lineage, read_ours: _Reader) -> Folder:
        """best/, or a folder beside it if that belongs to an unrelated run."""
        if not self._home.exists(POINTER) or read_ours(self._home) is not None:
            return self._home
        beside = [_beside(self._home, run) for run in lineage.runs]
        in_use = [each for each in beside if read_ours(each) is not None]
        # A new one is named for the first run, under which every later restore looks for it.
        free = (each for each in beside if not each.exists(POINTER))
        folder = in_use[-1] if in_use else next(free, beside[-1])
        self._warn("foreign best", f"{self._home} is another run's, so ours is {folder}.")
        return folder

    def _inherit(self, lineage: Lineage, read_ours: _Reader) -> tuple[Folder, Best | None]:
        """Looks for the best in the folders that the run had before a restore, the latest first."""
        for place in reversed(lineage.folders):
            try:
                for home in self._meanings(place):
                    beside = [_beside(home, run) for run in reversed(lineage.runs)]
                    for folder in (home, *beside):
                        found = read_ours(folder)
                        if found is not None:
                            return folder, found
            except (OSError, pyarrow.ArrowException) as error:
                self._warn(place, f"Cannot look for the earlier best in {place}: {error!r}")
        return self._home, None

    def _meanings(self, place: str) -> Iterator[Folder]:
        """The folders that a noted place may mean: a URI, or a path here or on our filesystem."""
        scheme, _, path = place.rpartition("://")
        if scheme and not str(self._home).startswith(f"{scheme}://"):
            yield Folder.at(place)
            return
        if not scheme and posixpath.isabs(path):
            yield Folder.at(path)
        is_bucket = self._home.filesystem.type_name in ("s3", "gcs")
        if not self._home.is_local and not (is_bucket and posixpath.isabs(path)):
            yield dataclasses.replace(self._home, path=path)

    def _replace(
        self, folder: Folder, best: Best, source: Folder, progress: Heartbeat, read_ours: _Reader
    ) -> float:
        """Copies the checkpoint, writes the pointer, clears up, and returns the best value.

        In that order, a kill at any time leaves a whole best.
        """
        target = folder.new_folder(iteration_name(best.iteration))
        name = target.name
        try:
            source.copy_to(target, progress)
            # Another run that was restored from the same checkpoint may have been faster.
            stored = read_ours(folder)
            if stored is not None and self._gain(best.value, stored.value) <= 0:
                folder.filesystem.delete_dir(target.path)
                return stored.value
            if stored is not None:
                self._disposable.add(stored.checkpoint)
            _write(folder, dataclasses.replace(best, checkpoint=name, path=str(target)))
        except Exception:
            self._disposable.add(name)
            # An upload that reported an error may have arrived all the same.
            with contextlib.suppress(Exception):
                if getattr(read_pointer(folder), "checkpoint", None) != name:
                    folder.filesystem.delete_dir(target.path)
            raise
        # The best is stored. What cannot be removed now goes with the next one.
        with contextlib.suppress(Exception):
            self._clear(folder, keep=name)
        return best.value

    def _clear(self, folder: Folder, keep: str) -> None:
        """Removes earlier checkpoints, and what a kill has left behind.

        What has changed since this run began may be another run's save that is under way.
        """
        for name, changed_at in _last_changes(folder).items():
            if name == keep or (changed_at >= self._started and name not in self._disposable):
                continue
            if _CHECKPOINT.fullmatch(name):
                folder.filesystem.delete_dir((folder / name).path)
            elif _PARTIAL.fullmatch(name):
                folder.filesystem.delete_file((folder / name).path)
        self._disposable.clear()


def _beside(folder: Folder, run_id: str) -> Folder:
    return dataclasses.replace(folder, path=f"{folder.path}_{run_id}")


def best_folders(run_folder: Folder) -> list[Folder]:
    """The folders that may hold a best: those beside best/ first, and then best/ itself."""
    beside = [name for name in run_folder.subfolders() if name.startswith("best_run-")]
    return [run_folder / name for name in (*beside, "best")]


def read_pointer(folder: Folder) -> Best | None:
    """Reads a folder's best.json. Returns None if there is none, or it is not one of ours."""
    if not folder.exists(POINTER):
        return None
    text = folder.read(POINTER)
    with contextlib.suppress(ValueError, KeyError, TypeError):
        stored: dict[str, Any] = {"first_run_id": None, **json.loads(text)}
        best = Best(**{field.name: stored[field.name] for field in dataclasses.fields(Best)})
        if _CHECKPOINT.fullmatch(best.checkpoint):
            return dataclasses.replace(best, value=float(best.value), iteration=int(best.iteration))
    return None


def _write(folder: Folder, best: Best) -> None:
    folder.write(POINTER, json.dumps(dataclasses.asdict(best), indent=2).encode() + b"\n")


def _moved(best: Best, folder: Folder) -> Best:
    before = posixpath.dirname(posixpath.dirname(best.path))
    episodes = best.episodes
    if episodes is not None and episodes.startswith(f"{before}/"):
        episodes = posixpath.dirname(str(folder)) + episodes.removeprefix(before)
    return dataclasses.replace(best, path=str(folder / best.checkpoint), episodes=episodes)


def _last_changes(folder: Folder) -> dict[str, float]:
    found = folder.filesystem.get_file_info(pyarrow.fs.FileSelector(folder.path, recursive=True))
    newest: dict[str, float] = {}
    for info in found:
        name = posixpath.relpath(info.path, folder.path).partition("/")[0]
        newest[name] = max(newest.get(name, 0), (info.mtime_ns or 0) / 1e9)
    return newest
