"""`StopOnThreshold`."""

from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import Run
from rllib_tools.runtime.watched_metric import MetricSettings, WatchedMetric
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


@dataclass
class _State:
    streak: int = 0


class _Rule(Feature):
    stage = Stage.STOP_RULES

    def __init__(self, run: Run, channel: str, settings: ThresholdSettings) -> None:
        self._run = run
        self._settings = settings
        self._metric = WatchedMetric(settings.metric, run, channel)
        self._state = _State()
        run.saved[channel] = vars(self._state)

    def react(self, report: Report) -> None:
        settings, state = self._settings, self._state
        if (value := self._metric.read(report)) is None:
            return
        state.streak = state.streak + 1 if settings.gain(value, settings.threshold) >= 0 else 0
        if state.streak >= settings.hold:
            times = f", {state.streak} times in a row" if settings.hold > 1 else ""
            self._run.request_stop(
                f"{settings.metric} is {value:.6g} and has reached {settings.threshold:g}{times}"
            )


class StopOnThreshold(Callback):
    """Ends the run when a metric is good enough: `StopOnThreshold.options(threshold=475)`."""

    options = Options(ThresholdSettings)
    _settings: ThresholdSettings

    def _feature(self, run: Run, channel: str) -> Feature:
        return _Rule(run, channel, self._settings)
