"""The temporary folder in which a checkpoint waits to be stored."""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path

from filelock import FileLock

_PREFIX = "rllib_tools_best_"
_LOCK = "in_use.lock"
# A folder without a lock is being made just now, or is of a version that took none.
_UNLOCKED_SECONDS = 24 * 3600


class ScratchFolder:
    """A temporary folder that is locked while in use. A kill frees the lock, which shows it.

    Attributes:
        path: Where to put the checkpoint.
    """

    def __init__(self) -> None:
        self._root = tempfile.TemporaryDirectory(prefix=_PREFIX)
        # The training thread takes the lock, and the writer's thread frees it.
        self._lock = FileLock(Path(self._root.name, _LOCK), thread_local=False)
        self._lock.acquire()
        self.path = str(Path(self._root.name, "checkpoint"))

    def remove(self) -> None:
        """Removes the folder. The lock goes last, in case of a kill meanwhile."""
        shutil.rmtree(self.path, ignore_errors=True)
        self._lock.release()
        self._root.cleanup()


def clear_abandoned() -> None:
    """Removes the scratch folders of processes that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # It may be another user's. A lock that is taken raises a TimeoutError.
        with contextlib.suppress(OSError):
            if (folder / _LOCK).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    pass
            elif time.time() - folder.stat().st_mtime < _UNLOCKED_SECONDS:
                continue
            shutil.rmtree(folder)
