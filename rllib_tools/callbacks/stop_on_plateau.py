"""`StopOnPlateau`."""

from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import Run
from rllib_tools.runtime.watched_metric import MetricSettings, WatchedMetric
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


@dataclass
class _State:
    best: float | None = None
    seen: int = 0
    waited: int = 0


class _Rule(Feature):
    stage = Stage.STOP_RULES

    def __init__(self, run: Run, channel: str, settings: PlateauSettings) -> None:
        self._run = run
        self._settings = settings
        self._metric = WatchedMetric(settings.metric, run, channel)
        self._state = _State()
        run.saved[channel] = vars(self._state)

    def react(self, report: Report) -> None:
        settings, state = self._settings, self._state
        if (value := self._metric.read(report)) is None:
            return
        state.seen += 1
        if state.best is None or settings.gain(value, state.best) > settings.min_delta:
            state.best, state.waited = value, 0
        elif state.seen > settings.warmup:
            state.waited += 1
        if state.waited >= settings.patience:
            self._run.request_stop(
                f"{settings.metric} has not improved on {state.best:.6g} in its last "
                f"{state.waited} values"
            )


class StopOnPlateau(Callback):
    """Ends the run when a metric no longer improves: `StopOnPlateau.options(patience=10)`."""

    options = Options(PlateauSettings)
    _settings: PlateauSettings

    def _feature(self, run: Run, channel: str) -> Feature:
        return _Rule(run, channel, self._settings)
