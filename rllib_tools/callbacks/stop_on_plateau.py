"""`StopOnPlateau`."""

from dataclasses import dataclass

from rllib_tools import checks
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.metric import Metric, MetricSettings
from rllib_tools.callbacks.options import Options
from rllib_tools.callbacks.schedule import Report, Stage


@dataclass(frozen=True, kw_only=True)
class PlateauSettings(MetricSettings):
    """Args:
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


class StopOnPlateau(Callback):
    """Ends the run when a metric no longer improves: `StopOnPlateau.options(patience=10)`."""

    options = Options(PlateauSettings)
    _settings: PlateauSettings

    def _start(self) -> None:
        self._metric = Metric(self._settings.metric, self._run, self._channel)
        self._state = self._schedule.state(self._channel, best=None, seen=0, waited=0)
        self._schedule.after_callbacks(Stage.STOP_RULES, self._judge)

    def _judge(self, report: Report) -> None:
        settings, state = self._settings, self._state
        if (value := self._metric.read(report)) is None:
            return
        state["seen"] += 1
        if state["best"] is None or settings.gain(value, state["best"]) > settings.min_delta:
            state.update(best=value, waited=0)
        elif state["seen"] > settings.warmup:
            state["waited"] += 1
        if state["waited"] >= settings.patience:
            self._schedule.stop(
                f"{settings.metric} has not improved on {state['best']:.6g} in its last "
                f"{state['waited']} values"
            )
