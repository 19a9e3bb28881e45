"""The base of the stop rules' features."""

from typing import Generic, TypeVar

from rllib_tools.compat.types import State
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.watched_metric import WatchedMetric

Settings = TypeVar("Settings")


class StopRule(Feature, Generic[Settings]):
    """Looks at each result in `react`, and asks the run to stop when its condition is met.

    Args:
        metric: The slash path that the rule watches, if it has one.
        counters: The rule's counters at the start of a run. Checkpoints save and restore them.
    """

    stage = Stage.STOP_RULES

    def __init__(
        self, run: LiveRun, channel: str, settings: Settings, metric: str | None, counters: State
    ) -> None:
        self._run = run
        self._settings = settings
        self._metric = WatchedMetric(metric, run, channel) if metric else None
        self._counters = counters
        run.saved[channel] = counters

    def _new_value(self, report: Report) -> float | None:
        """The metric's value, if this result has a new one."""
        return None if self._metric is None else self._metric.read(report)
