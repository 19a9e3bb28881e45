import math
from dataclasses import dataclass

from ray.rllib.utils.metrics import LEARNER_RESULTS, NUM_MODULE_STEPS_TRAINED

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.incidents.store import IncidentStore
from rllib_tools.callbacks.options import Options
from rllib_tools.compat.types import Result
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import LiveRun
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

    def __init__(self, run: LiveRun, channel: str, path: str | None) -> None:
        self._run = run
        self._path = path
        self._metric = WatchedMetric(path, run, channel) if path else None
        self._reasons: list[str] = []
        run.saved[channel] = {}

    def watch_update(self, by_module: Result) -> None:
        """Looks at each update's values, since RLlib's mean over an iteration skips NaN."""
        for module, stats in by_module.items():
            if not isinstance(stats, dict):  # a user's Learner may log outside any module
                continue
            path = self._path or f"{LEARNER_RESULTS}/{module}/total_loss"
            name = path.removeprefix(f"{LEARNER_RESULTS}/{module}/")
            if name not in stats or NUM_MODULE_STEPS_TRAINED not in stats:
                continue
            if stats[NUM_MODULE_STEPS_TRAINED].peek() > 0:  # without an update the value is NaN too
                self._check(path, float(stats[name].peek()))

    def react(self, report: Report) -> None:
        if self._metric is not None:
            # In RLlib's parts of the result NaN also means "nothing was logged".
            parts = ("learners/", "env_runners/", "evaluation/env_runners/")
            path = self._metric.path
            nan_is_real = not path.startswith(parts) or "/episode_" in path
            value = self._metric.read_any(report) if nan_is_real else self._metric.read(report)
            if value is not None:
                self._check(path, value)
        reasons, self._reasons = self._reasons, []
        # An incident is named only now, when all of this iteration's are in.
        store = self._run.find(IncidentStore)
        if reasons and store is not None and "non_finite" in store.latest:
            episode_id, iteration = store.latest["non_finite"]
            reasons[0] += (
                f" (an episode of iteration {iteration} had such a value: "
                f"{store.command_to_show(episode_id)})"
            )
        for reason in reasons:
            self._run.request_stop(reason)

    def _check(self, path: str, value: float) -> None:
        reason = f"{path} is {value}"
        if not math.isfinite(value) and reason not in self._reasons:
            self._reasons.append(reason)


class StopOnNonFinite(Callback):
    """Ends the run when a loss, or another metric, is NaN or infinite."""

    options = Options(NonFiniteSettings)
    _settings: NonFiniteSettings

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        return _Rule(run, channel, self._settings.metric)
