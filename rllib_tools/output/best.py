"""The folder best/: a checkpoint, and best.json, which names it."""

import contextlib
import dataclasses
import json
import posixpath
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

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
    """What best.json holds."""

    metric: str
    mode: str
    value: float
    iteration: int
    episodes: str | None
    run_id: str
    checkpoint: str = ""
    path: str = ""


@dataclass(frozen=True)
class Lineage:
    """The runs that a restored one continues, itself last, and where they kept their best."""

    runs: Sequence[str]
    folders: Sequence[str]


class BestFolder:
    """What is stored is the judge: it may be newer than the checkpoint that was restored.

    Args:
        gain: By how much its first value is better than its second.
    """

    def __init__(self, home: Folder, gain: Callable[[float, float], float], warn: WarnOnce) -> None:
        self._home = home
        self._gain = gain
        self._warn = warn
        self._started = time.time()

    def offer(self, new: Best, checkpoint: Folder, lineage: Lineage, progress: Heartbeat) -> float:
        """Stores the checkpoint if it is strictly better, and returns the best value."""

        def read_ours(folder: Folder) -> Best | None:
            found = read_pointer(folder)
            alike = found is not None and (found.metric, found.mode) == (new.metric, new.mode)
            return found if found and alike and found.run_id in lineage.runs else None

        folder, old = self._home, read_ours(self._home)
        if old is None and folder.exists(POINTER):
            folder = _beside(folder, new.run_id)
            self._warn("foreign best", f"{self._home} is another run's, so ours is {folder}.")
            old = read_ours(folder)
        source, best = (folder, old) if old else self._inherit(lineage, read_ours)
        if best is None or self._gain(new.value, best.value) > 0:
            self._replace(folder, new, checkpoint, progress, is_first=old is None)
            return new.value
        if old is None:
            self._replace(folder, best, source / best.checkpoint, progress, is_first=True)
        elif old.path != str(folder / old.checkpoint):
            _write(folder, _moved(old, folder))
        return best.value

    def _inherit(
        self, lineage: Lineage, read_ours: Callable[[Folder], Best | None]
    ) -> tuple[Folder, Best | None]:
        for place in reversed(lineage.folders):
            try:
                for folder in self._meanings(place):
                    for each in (folder, *(_beside(folder, run) for run in lineage.runs)):
                        if (found := read_ours(each)) is not None:
                            return each, found
            except (OSError, pyarrow.ArrowException) as error:
                self._warn(place, f"Cannot look for the earlier best in {place}: {error!r}")
        return self._home, None

    def _meanings(self, place: str) -> Iterator[Folder]:
        """A place is a URI, or a path on this disk or on the run's filesystem."""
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
        self, folder: Folder, best: Best, source: Folder, progress: Heartbeat, *, is_first: bool
    ) -> None:
        """The checkpoint, then the pointer, then the old one goes: a kill leaves a whole best."""
        target = folder.new_folder(iteration_name(best.iteration))
        name = posixpath.basename(target.path)
        try:
            source.copy_to(target, progress)
            _write(folder, dataclasses.replace(best, checkpoint=name, path=str(target)))
        except Exception:
            # An upload that reported an error may have arrived all the same.
            with contextlib.suppress(Exception):
                if getattr(read_pointer(folder), "checkpoint", None) != name:
                    folder.filesystem.delete_dir(target.path)
            raise
        # The best is stored. What cannot be removed now goes with the next one.
        with contextlib.suppress(Exception):
            # Until there was a pointer, another run may have been writing its first best here.
            _clear(folder, keep=name, before=self._started if is_first else None)


def _beside(folder: Folder, run_id: str) -> Folder:
    return dataclasses.replace(folder, path=f"{folder.path}_{run_id}")


def read_pointer(folder: Folder) -> Best | None:
    """None if there is no best.json, or it is not one of ours."""
    if not folder.exists(POINTER):
        return None
    text = folder.read(POINTER)
    with contextlib.suppress(ValueError, KeyError, TypeError):
        stored = json.loads(text)
        best = Best(**{field.name: stored[field.name] for field in dataclasses.fields(Best)})
        if _CHECKPOINT.fullmatch(best.checkpoint):
            return dataclasses.replace(best, value=float(best.value), iteration=int(best.iteration))
    return None


def _write(folder: Folder, best: Best) -> None:
    with folder.publish(POINTER, overwrite=True) as draft:
        draft.file.write(json.dumps(dataclasses.asdict(best), indent=2).encode() + b"\n")


def _moved(best: Best, folder: Folder) -> Best:
    """The pointer for a run folder that is now elsewhere."""
    before = posixpath.dirname(posixpath.dirname(best.path))
    episodes = best.episodes
    if episodes is not None and episodes.startswith(f"{before}/"):
        episodes = posixpath.dirname(str(folder)) + episodes.removeprefix(before)
    return dataclasses.replace(best, path=str(folder / best.checkpoint), episodes=episodes)


def _clear(folder: Folder, keep: str, before: float | None) -> None:
    """Removes earlier checkpoints, and what a kill has left behind."""
    found = folder.filesystem.get_file_info(pyarrow.fs.FileSelector(folder.path, recursive=True))
    newest: dict[str, float] = {}
    for info in found:
        name = posixpath.relpath(info.path, folder.path).partition("/")[0]
        newest[name] = max(newest.get(name, 0), (info.mtime_ns or 0) / 1e9)
    for name, changed in newest.items():
        if name != keep and (before is None or changed < before):
            if _CHECKPOINT.fullmatch(name):
                folder.filesystem.delete_dir((folder / name).path)
            elif _PARTIAL.fullmatch(name):
                folder.filesystem.delete_file((folder / name).path)
