"""Follows a path as it grows, and keeps the few things that are being looked at."""

import functools
import threading
import time
import uuid

from rllib_tools.analysis.query.metrics import Metric, MetricReader, Scores, read_metrics
from rllib_tools.analysis.query.picking import Query
from rllib_tools.analysis.replay import replaying
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.paths import Readable
from rllib_tools.support.progress import ProgressLine, untracked
from rllib_tools.viewer import pictures
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.episode import OpenEpisode
from rllib_tools.viewer.scanner import CachingScanner

_NUM_OPEN_EPISODES = 8
_NUM_METRICS = 4
# Looking for new files takes a tenth of the time at most, also on a slow store.
_REST_FACTOR = 10


class Follower:
    """Keeps the contents of a path up to date. Several threads may use it.

    Attributes:
        version: Changes with `contents`.
    """

    def __init__(self, path: Readable, pick: Query, options: replaying.Options) -> None:
        self._scanner = CachingScanner(path, confined=True)
        self._options = options
        progress = ProgressLine()
        self.contents = Contents(self._scanner, pick, progress)
        progress.silence()
        self.version = uuid.uuid4().hex
        self._due = 0.0
        self._refreshing, self._measuring, self._filming = (threading.Lock() for _ in range(3))
        self.open = functools.lru_cache(_NUM_OPEN_EPISODES)(self._open)
        self._reader = functools.lru_cache(_NUM_METRICS)(lambda text: MetricReader(Metric(text)))
        self._latest_frames = functools.lru_cache(1)(self._frames)

    def refresh(self) -> None:
        """Looks for new files, unless that was done a moment ago."""
        with self._refreshing:
            start = time.monotonic()
            if start < self._due:
                return
            self._scanner.refresh()
            if self._scanner.found.files != self.contents.files:
                self.contents = Contents(self._scanner, self.contents.pick, untracked)
                self.version = uuid.uuid4().hex
            self._due = start + _REST_FACTOR * (time.monotonic() - start)

    def scores(self, contents: Contents, text: str) -> Scores:
        """Works out a metric, and reads only the episodes that are new since it was last asked."""
        with self._measuring:
            reader, episodes = self._reader(text), contents.episodes
            read_metrics([reader], contents.entries, episodes.loader)
            return reader.scores(contents.entries, episodes.stored, episodes.loader)

    def frames(self, entry: Entry, name: str) -> pictures.Recorded | pictures.Replayed:
        """An episode's pictures of this name. Only the latest that were asked for are kept."""
        with self._filming:
            return self._latest_frames(entry, name)

    def _open(self, entry: Entry, selection: Selection) -> OpenEpisode:
        return OpenEpisode(self.contents, entry, selection)

    def _frames(self, entry: Entry, name: str) -> pictures.Recorded | pictures.Replayed:
        if name == pictures.REPLAY:
            return pictures.Replayed(entry, self._options)
        return pictures.Recorded(self.contents, entry, name)
