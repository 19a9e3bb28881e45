"""`StopOnNonFinite`."""

import math
from dataclasses import dataclass
from typing import Any

from ray.rllib.utils.metrics import LEARNER_RESULTS, NUM_MODULE_STEPS_TRAINED

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.metric import Metric, check_metric
from rllib_tools.callbacks.options import Options
from rllib_tools.callbacks.schedule import Report, Stage


@dataclass(frozen=True, kw_only=True)
class NonFiniteSettings:
    """Args:
    metric: A slash path into the result. By default, every module's total loss.
    """

    metric: str | None = None

    def __post_init__(self) -> None:
        if self.metric is not None:
            check_metric(self.metric)


class StopOnNonFinite(Callback):
    """Ends the run when a loss, or another metric, is NaN or infinite."""

    options = Options(NonFiniteSettings)
    _settings: NonFiniteSettings

    def _start(self) -> None:
        path = self._settings.metric
        if path is not None:
            self._metric = Metric(path, self._run, self._channel)
            self._schedule.after_callbacks(Stage.STOP_RULES, self._judge)
        metrics = self._run.algorithm.metrics
        self._aggregate, metrics.aggregate = metrics.aggregate, self._watch_updates

    def _watch_updates(self, stats_dicts: Any, **kwargs: Any) -> Any:
        """Looks at each update's values, since RLlib's mean over an iteration skips NaN."""
        if kwargs.get("key") == LEARNER_RESULTS:
            for module, stats in (item for each in stats_dicts for item in each.items()):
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
        return self._aggregate(stats_dicts, **kwargs)

    def _judge(self, report: Report) -> None:
        path = self._metric.path
        # In RLlib's parts of the result NaN also means "nothing was logged".
        ambiguous = path.startswith(("learners/", "env_runners/", "evaluation/env_runners/"))
        sure = not ambiguous or "/episode_" in path
        value = self._metric.read_any(report) if sure else self._metric.read(report)
        if value is not None:
            self._check(path, value)

    def _check(self, path: str, value: float) -> None:
        if not math.isfinite(value):
            self._schedule.stop(f"{path} is {value}")
