"""The index of episodes as the page needs it, where names and metrics outlast new files."""

import copy
import functools
import threading
from collections.abc import Sequence
from typing import Any

from rllib_tools.analysis.query.metrics import Metric, MetricReader, Scores, read_metrics
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.names import Names

_NUM_METRICS = 4


class Memory:
    """What one index of a path hands on to the next.

    Attributes:
        names: Each run's name, in the order in which the runs appeared.
        reader: Gives a metric's reader, which reads an episode only once.
    """

    def __init__(self) -> None:
        self.names: Names = {}
        self.reader = functools.lru_cache(_NUM_METRICS)(MetricReader)
        self.measuring = threading.Lock()


class Index(Episodes):
    """`Episodes` that remembers the metrics of an earlier index. Threads may share it."""

    def __init__(self, memory: Memory, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._memory = memory

    def judged_by(self, metric: Metric) -> "Index":
        """The same episodes, with another metric as the default."""
        other = copy.copy(self)
        other.metric = metric
        return other

    def scores(self, entries: Sequence[Entry], metric: Metric | None = None) -> Scores:
        """Works out a metric, and reads only the episodes that are new since it was last asked."""
        metric = metric or self.metric
        if metric.is_return:
            return super().scores(entries, metric)
        with self._memory.measuring:
            reader = self._memory.reader(metric)
            read_metrics([reader], entries, self.loader)
            return reader.scores(entries, self.stored, self.loader)
