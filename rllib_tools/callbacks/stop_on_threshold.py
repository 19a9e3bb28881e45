"""`StopOnThreshold`."""

from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options
from rllib_tools.callbacks.stopping.rule import StopRule
from rllib_tools.runtime.feature import Feature, Report
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.watched_metric import MetricSettings
from rllib_tools.support import checks


@dataclass(frozen=True, kw_only=True)
class ThresholdSettings(MetricSettings):
    """The options of `StopOnThreshold`.

    Args:
        threshold: Reached means at least this, or with mode="min" at most this.
        metric: A slash path into the result.
        hold: How many values in a row must reach it.
    """

    threshold: float
    hold: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.finite_number("threshold", self.threshold)
        checks.whole_number("hold", self.hold)


class _Rule(StopRule[ThresholdSettings]):
    """Counts the `streak` of values in a row that have reached the threshold."""

    def react(self, report: Report) -> None:
        value = self._new_value(report)
        if value is None:
            return
        settings = self._settings
        is_reached = settings.gain(value, settings.threshold) >= 0
        streak = self._counters["streak"] + 1 if is_reached else 0
        self._counters["streak"] = streak
        if streak >= settings.hold:
            times = f", {streak} times in a row" if settings.hold > 1 else ""
            self._run.request_stop(
                f"{settings.metric} is {value:.6g} and has reached {settings.threshold:g}{times}"
            )


class StopOnThreshold(Callback):
    """Ends the run when a metric is good enough: `StopOnThreshold.options(threshold=475)`."""

    options = Options(ThresholdSettings)
    _settings: ThresholdSettings

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        return _Rule(run, channel, self._settings, self._settings.metric, {"streak": 0})
