"""`SaveBestCheckpoint`."""

from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.best.keeper import BestKeeper
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.watched_metric import (
    DEFAULT_METRIC,
    MetricSettings,
)


@dataclass(frozen=True, kw_only=True)
class BestSettings(MetricSettings, OutputSettings):
    """The options of `SaveBestCheckpoint`.

    Args:
        metric: A slash path into the result: of the evaluation, or a value of your own.
        mode: Whether higher ("max") or lower ("min") is better.
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """

    def __post_init__(self) -> None:
        MetricSettings.__post_init__(self)
        OutputSettings.__post_init__(self)
        if self.metric.startswith(("env_runners/", "learners/")):
            raise ValueError(
                f"{self.metric} is earned by weights that training has changed by the time it is "
                f"known, so no checkpoint can hold them. Use an evaluation's: {DEFAULT_METRIC}."
            )


class SaveBestCheckpoint(Callback):
    """Keeps the checkpoint whose weights earned the best score, in best/."""

    options = Options(BestSettings)
    _settings: BestSettings

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        settings = self._settings
        return BestKeeper(run, channel, settings, settings.output_dir, repr(self))
