"""`StopOnThreshold`."""

from dataclasses import dataclass

from rllib_tools import checks
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.metric import Metric, MetricSettings
from rllib_tools.callbacks.options import Options
from rllib_tools.callbacks.schedule import Report, Stage


@dataclass(frozen=True, kw_only=True)
class ThresholdSettings(MetricSettings):
    """Args:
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


class StopOnThreshold(Callback):
    """Ends the run when a metric is good enough: `StopOnThreshold.options(threshold=475)`."""

    options = Options(ThresholdSettings)
    _settings: ThresholdSettings

    def _start(self) -> None:
        self._metric = Metric(self._settings.metric, self._run, self._channel)
        self._state = self._schedule.state(self._channel, streak=0)
        self._schedule.after_callbacks(Stage.STOP_RULES, self._judge)

    def _judge(self, report: Report) -> None:
        settings, state = self._settings, self._state
        if (value := self._metric.read(report)) is None:
            return
        state["streak"] = (
            state["streak"] + 1 if settings.gain(value, settings.threshold) >= 0 else 0
        )
        if state["streak"] >= settings.hold:
            times = f", {state['streak']} times in a row" if settings.hold > 1 else ""
            self._schedule.stop(
                f"{settings.metric} is {value:.6g} and has reached {settings.threshold:g}{times}"
            )
