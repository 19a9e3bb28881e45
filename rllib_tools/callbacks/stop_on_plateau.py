"""`StopOnPlateau`."""

from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options
from rllib_tools.callbacks.stopping.rule import StopRule
from rllib_tools.runtime.feature import Feature, Report
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.watched_metric import MetricSettings
from rllib_tools.support import checks


@dataclass(frozen=True, kw_only=True)
class PlateauSettings(MetricSettings):
    """The options of `StopOnPlateau`.

    Args:
        patience: Stops after this many values in a row without an improvement.
        metric: A slash path into the result.
        min_delta: An improvement must beat the last one by more than this.
        warmup: The first values, which may set the best but use up no patience.
    """

    patience: int
    min_delta: float = 0
    warmup: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole_number("patience", self.patience)
        checks.finite_number("min_delta", self.min_delta, least=0)
        checks.whole_number("warmup", self.warmup, least=0)


class _Rule(StopRule[PlateauSettings]):
    """Counts the values that it has `seen`, and those that it has `waited` since the `best`."""

    def react(self, report: Report) -> None:
        value = self._new_value(report)
        if value is None:
            return
        settings, counters = self._settings, self._counters
        counters["seen"] += 1
        if counters["best"] is None or settings.gain(value, counters["best"]) > settings.min_delta:
            counters.update(best=value, waited=0)
        elif counters["seen"] > settings.warmup:
            counters["waited"] += 1
        if counters["waited"] >= settings.patience:
            self._run.request_stop(
                f"{settings.metric} has not improved on {counters['best']:.6g} in its last "
                f"{counters['waited']} values"
            )


class StopOnPlateau(Callback):
    """Ends the run when a metric no longer improves: `StopOnPlateau.options(patience=10)`."""

    options = Options(PlateauSettings)
    _settings: PlateauSettings

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        counters = {"best": None, "seen": 0, "waited": 0}
        return _Rule(run, channel, self._settings, self._settings.metric, counters)
