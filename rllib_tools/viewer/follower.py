"""Follows a path as a run adds files to it."""

import functools
import threading
import time
import uuid

from rllib_tools.analysis.query.picking import Query
from rllib_tools.runs.finding import files_of_training
from rllib_tools.support.paths import Readable
from rllib_tools.support.progress import ProgressLine, untracked
from rllib_tools.viewer.contents import CachingScanner, Contents, Memory
from rllib_tools.viewer.findings import findings
from rllib_tools.viewer.overview import Data

_NUM_FINDINGS = 8
# Looking for new files takes a tenth of the time at most, also on a slow store.
_REST_FACTOR = 10


class Follower:
    """Keeps the contents of a path up to date. Several threads may use it."""

    def __init__(self, path: Readable, pick: Query) -> None:
        self._scanner = CachingScanner(path, confined=True)
        self._memory = Memory()
        progress = ProgressLine()
        self.contents = Contents(self._scanner, pick, progress, self._memory)
        progress.silence()
        self._sizes = files_of_training(self._scanner.found)
        self.version = uuid.uuid4().hex  # changes with `contents`, and with training's results
        self._due = 0.0
        self._refreshing, self._checking = threading.Lock(), threading.Lock()
        self._findings = functools.lru_cache(_NUM_FINDINGS)(self._check)

    def refresh(self, *, at_once: bool = False) -> None:
        """Looks for new files. Without `at_once`, it does not if that was done a moment ago."""
        with self._refreshing:
            start = time.monotonic()
            if start < self._due and not at_once:
                return
            self._scanner.refresh()
            sizes = files_of_training(self._scanner.found)
            # A file that has only grown leaves the runs and their episodes as they are.
            has_news = _begun(sizes) != _begun(self._sizes)
            if has_news or self._scanner.found.files != self.contents.files:
                self.contents = Contents(self._scanner, self.contents.pick, untracked, self._memory)
                self.version = uuid.uuid4().hex
            if sizes != self._sizes:
                self._sizes, self.version = sizes, uuid.uuid4().hex
            self._due = start + _REST_FACTOR * (time.monotonic() - start)

    def findings(self, trials: tuple[str, ...]) -> Data:
        """The findings of `check` for these trials, worked out once for each version."""
        with self._checking:
            return self._findings(self.version, trials)

    def _check(self, version: str, trials: tuple[str, ...]) -> Data:
        start = time.monotonic()
        found = findings(self.contents, trials)
        # Or the checks of a large experiment would never pause while it trains.
        end = time.monotonic()
        self._due = max(self._due, end + (end - start))
        return found


def _begun(sizes: dict[str, int]) -> set[str]:
    return {path for path, size in sizes.items() if size}
