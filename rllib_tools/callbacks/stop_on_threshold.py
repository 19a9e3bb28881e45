from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.watched_metric import MetricSettings, MetricStopRule
from rllib_tools.support import arguments


@dataclass(frozen=True, kw_only=True)
class ThresholdSettings(MetricSettings):
    """The options of `StopOnThreshold`.

    Args:
        threshold: Stops when the metric is at least this value, or at most with mode="min".
        metric: A slash path into the result.
        hold: How many consecutive values must reach the threshold.
    """

    threshold: float
    hold: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.finite_number("threshold", self.threshold)
        arguments.whole_number("hold", self.hold)


class StopOnThreshold(Callback):
    """Ends the run when a metric is good enough: `StopOnThreshold.options(threshold=475)`."""

    options = Options(ThresholdSettings)
    _settings: ThresholdSettings

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        settings = self._settings
        saved = run.saved[channel] = {"streak": 0}

        def judge(value: float) -> str | None:
            is_reached = settings.gain(value, settings.threshold) >= 0
            streak = saved["streak"] = saved["streak"] + 1 if is_reached else 0
            if streak < settings.hold:
                return None
            times = f", {streak} times in a row" if settings.hold > 1 else ""
            return f"{settings.metric} is {value:.6g} and has reached {settings.threshold:g}{times}"

        return MetricStopRule(run, channel, settings.metric, judge)
