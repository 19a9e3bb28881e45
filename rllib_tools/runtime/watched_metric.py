"""The `metric` and `mode` options: reading one value from results, when it is fresh."""

import difflib
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from rllib_tools.output.mlflow_names import result_paths
from rllib_tools.runtime.faults import RESULT_KEY
from rllib_tools.runtime.feature import Feature, Report, Stage, scalars
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import arguments

DEFAULT_METRIC = "evaluation/env_runners/episode_return_mean"
_OFFLINE = "evaluation/offline_eval_runners/"


def is_of_episodes(metric: str) -> bool:
    return metric.startswith("evaluation/") and not metric.startswith(_OFFLINE)


def check_metric(metric: object) -> None:
    """Raises unless `metric` has the form of a slash path."""
    if not isinstance(metric, str) or not metric or metric != metric.strip("/ "):
        raise TypeError(f"metric must be a slash path such as {DEFAULT_METRIC!r}, not {metric!r}.")


@dataclass(frozen=True, kw_only=True)
class MetricSettings:
    """The options of a callback that watches one metric, and prefers it high or low."""

    metric: str = DEFAULT_METRIC
    mode: Literal["max", "min"] = "max"

    def __post_init__(self) -> None:
        check_metric(self.metric)
        arguments.one_of("mode", self.mode, ("max", "min"))

    def gain(self, value: float, over: float) -> float:
        """By how much `value` is better than `over`."""
        if value == over:  # also for two infinities, whose difference is NaN
            return 0.0
        return value - over if self.mode == "max" else over - value


class WatchedMetric:
    """Reads one slash path from each result of a run, and reports a path that is misspelt."""

    def __init__(self, path: str, run: LiveRun, channel: str) -> None:
        # A series may be spelt as in traces, though a result has it in a form that MLflow takes.
        self.path = result_paths([path])[path] if "/episode_stats/" in path else path
        self._run = run
        # "judged": whether we have seen that the path is, or is not, in the result.
        self._state = run.saved[f"{channel} metric"] = {"judged": False}
        method, setting = "evaluate", "evaluation_interval"
        if path.startswith(_OFFLINE):
            method, setting = "evaluate_offline", "offline_evaluation_interval"
        is_scheduled = run.has_budget and is_of_episodes(path)
        if path.startswith("evaluation/") and not getattr(run.config, setting) and not is_scheduled:
            run.warn(
                f"no interval {path}",
                f"{path} gets a value only when you call {method}(). To evaluate while training, "
                f"set .evaluation({setting}=...).",
            )

    def read(self, report: Report) -> float | None:
        """The value, if it is new and there. RLlib writes NaN where it has no data."""
        value = self.read_any(report)
        return None if value is None or math.isnan(value) else value

    def read_any(self, report: Report) -> float | None:
        """Like `read`, but NaN is a value."""
        if not report.ends_iteration and not self.path.startswith("evaluation/"):
            return None
        values = dict(scalars(report.fresh))
        lacks = ("num_episodes_missing", "num_episodes_cut_early")
        is_short = any(values.get(f"evaluation/{RESULT_KEY}/{name}") for name in lacks)
        if is_short and is_of_episodes(self.path):
            return None
        if self.path in values:
            self._state["judged"] = True
            stale = "/episode_" in self.path and not self._has_data(values)
            return None if stale else values[self.path]
        if not self._state["judged"] and self._has_data(values):
            self._state["judged"] = True
            self._complain(values)
        return None

    def _has_data(self, values: dict[str, float]) -> bool:
        """Whether the part of the result that the path leads into has been filled."""
        if self.path.startswith(_OFFLINE):
            return any(path.startswith(_OFFLINE) for path in values)
        if self.path.startswith("evaluation/"):
            return values.get("evaluation/env_runners/num_episodes", 0) > 0
        if self.path.startswith("env_runners/"):
            return values.get("env_runners/num_episodes", 0) > 0
        if self.path.startswith("learners/"):
            return any(path.endswith("/total_loss") for path in values)
        return True

    def _complain(self, values: dict[str, float]) -> None:
        near = _near(self.path, values)
        if near:
            names = " or ".join(map(repr, near))
            raise ValueError(f"The result has no metric {self.path!r}. Did you mean {names}?")
        # It may be a value that comes only now and then.
        hint = arguments.suggestion(self.path, values)
        self._run.warn(f"absent {self.path}", f"The result has no metric {self.path!r} yet. {hint}")


class MetricStopRule(Feature):
    """Passes each new value of a metric to `judge`, and stops the run if that returns a reason."""

    stage = Stage.STOP_RULES

    def __init__(
        self, run: LiveRun, channel: str, path: str, judge: Callable[[float], str | None]
    ) -> None:
        self._run = run
        self._metric = WatchedMetric(path, run, channel)
        self._judge = judge

    def react(self, report: Report) -> None:
        value = self._metric.read(report)
        if value is not None and (reason := self._judge(value)):
            self._run.request_stop(reason)


def _near(path: str, known: Iterable[str]) -> list[str]:
    """The paths that differ by a slip in one part or by parts left out, the nearest first."""
    parts = path.split("/")

    def alike(one: str, other: str) -> bool:
        # agent_2 is not a slip for agent_1: it may just not have played yet.
        numbered = one != other and re.sub(r"\d+", "", one) == re.sub(r"\d+", "", other)
        return not numbered and difflib.SequenceMatcher(None, one, other).ratio() >= 0.75

    def fits(other: list[str]) -> bool:
        if len(other) == len(parts):
            differing = [pair for pair in zip(parts, other, strict=True) if pair[0] != pair[1]]
            return len(differing) == 1 and alike(*differing[0])
        # `in` uses up the iterator, so the parts must come in this order.
        rest = iter(other[:-1])
        within = len(other) > len(parts) and all(part in rest for part in parts[:-1])
        return within and "episode_" in parts[-1] and alike(parts[-1], other[-1])

    found = [name for name in known if fits(name.split("/"))]
    return difflib.get_close_matches(path, found, n=3, cutoff=0)
