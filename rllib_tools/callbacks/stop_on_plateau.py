from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options
from rllib_tools.compat.types import State
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.watched_metric import MetricSettings, MetricStopRule
from rllib_tools.support import arguments


@dataclass(frozen=True, kw_only=True)
class PlateauSettings(MetricSettings):
    """The options of `StopOnPlateau`.

    Args:
        patience: Stops after this many values in a row without an improvement.
        metric: A slash path into the result.
        min_delta: A value is an improvement if it beats the best so far by more than this.
        warmup: The first N values may set the best, but do not count against `patience`.
    """

    patience: int
    min_delta: float = 0
    warmup: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.whole_number("patience", self.patience)
        arguments.finite_number("min_delta", self.min_delta, least=0)
        arguments.whole_number("warmup", self.warmup, least=0)


class StopOnPlateau(Callback):
    """Ends the run when a metric no longer improves: `StopOnPlateau.options(patience=10)`."""

    options = Options(PlateauSettings)
    _settings: PlateauSettings

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        settings = self._settings
        saved: State = {"best": None, "seen": 0, "waited": 0}
        run.saved[channel] = saved

        def judge(value: float) -> str | None:
            saved["seen"] += 1
            if saved["best"] is None or settings.gain(value, saved["best"]) > settings.min_delta:
                saved.update(best=value, waited=0)
            elif saved["seen"] > settings.warmup:
                saved["waited"] += 1
            if saved["waited"] < settings.patience:
                return None
            return (
                f"{settings.metric} has not improved on {saved['best']:.6g} in its last "
                f"{saved['waited']} values"
            )

        return MetricStopRule(run, channel, settings.metric, judge)
