"""`StopOnNonFinite`."""

import math
from dataclasses import dataclass

from ray.rllib.utils.metrics import LEARNER_RESULTS, NUM_MODULE_STEPS_TRAINED

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.incident_store import IncidentStore
from rllib_tools.callbacks.options import Options
from rllib_tools.compat.types import Result
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import Run
from rllib_tools.runtime.watched_metric import WatchedMetric, check_metric


@dataclass(frozen=True, kw_only=True)
class NonFiniteSettings:
    """The options of `StopOnNonFinite`.

    Args:
        metric: A slash path into the result. By default, every module's total loss.
    """

    metric: str | None = None

    def __post_init__(self) -> None:
        if self.metric is not None:
            check_metric(self.metric)


class _Rule(Feature):
    stage = Stage.STOP_RULES

    def __init__(self, run: Run, channel: str, settings: NonFiniteSettings) -> None:
        self._run = run
        self._settings = settings
        self._metric = WatchedMetric(settings.metric, run, channel) if settings.metric else None
        self._reasons: dict[str, None] = {}

    def watch_update(self, by_module: Result) -> None:
        """Looks at each update's values, since RLlib's mean over an iteration skips NaN."""
        for module, stats in by_module.items():
            if not isinstance(stats, dict):  # a user's Learner may log outside any module
                continue
            path = self._settings.metric or f"{LEARNER_RESULTS}/{module}/total_loss"
            name = path.removeprefix(f"{LEARNER_RESULTS}/{module}/")
            # Without an update the value is NaN too.
            if (
                name in stats
                and NUM_MODULE_STEPS_TRAINED in stats
                and stats[NUM_MODULE_STEPS_TRAINED].peek() > 0
            ):
                self._check(path, float(stats[name].peek()))

    def react(self, report: Report) -> None:
        if self._metric is not None:
            self._read(self._metric, report)
        # Only now, when this iteration's incidents are all in.
        reasons, self._reasons = list(self._reasons), {}
        store = self._run.find(IncidentStore)
        if reasons and store is not None and "non_finite" in store.latest:
            episode_id, iteration = store.latest["non_finite"]
            reasons[0] += (
                f" (an episode of iteration {iteration} had such a value: "
                f"{store.command_to_show(episode_id)})"
            )
        for reason in reasons:
            self._run.request_stop(reason)

    def _read(self, metric: WatchedMetric, report: Report) -> None:
        path = metric.path
        # In RLlib's parts of the result NaN also means "nothing was logged".
        ambiguous = path.startswith(("learners/", "env_runners/", "evaluation/env_runners/"))
        sure = not ambiguous or "/episode_" in path
        value = metric.read_any(report) if sure else metric.read(report)
        if value is not None:
            self._check(path, value)

    def _check(self, path: str, value: float) -> None:
        if not math.isfinite(value):
            self._reasons[f"{path} is {value}"] = None


class StopOnNonFinite(Callback):
    """Ends the run when a loss, or another metric, is NaN or infinite."""

    options = Options(NonFiniteSettings)
    _settings: NonFiniteSettings

    def _feature(self, run: Run, channel: str) -> Feature:
        return _Rule(run, channel, self._settings)
