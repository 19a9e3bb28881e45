"""The base class of what runs in the Algorithm's process, and the results that it gets."""

import enum
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.rllib.utils.metrics import EVALUATION_RESULTS, OFFLINE_EVAL_RUNNER_RESULTS

from rllib_tools.capture.listener import Source
from rllib_tools.compat.types import Result
from rllib_tools.support.env_config import leaves

_OFFLINE_KEYS = (
    OFFLINE_EVAL_RUNNER_RESULTS,
    "num_healthy_offline_eval_runners",
    "offline_runners_actor_manager_num_outstanding_async_reqs",
    "num_remote_offline_eval_runners_restarts",
)


class Stage(enum.IntEnum):
    """The order in which features react, whatever that of the user's list."""

    HOOKS = enum.auto()
    STOP_RULES = enum.auto()
    CHECKPOINT = enum.auto()
    LOG = enum.auto()
    CHECK = enum.auto()


@dataclass(frozen=True)
class Report:
    """The end of an iteration, or of a manual evaluation.

    Attributes:
        result: What `train()` or `evaluate()` returns.
        played_episodes: Whether an evaluation on envs ran just now.
        evaluated_offline: Whether one on a data set did.
    """

    result: Result
    ends_iteration: bool = False
    played_episodes: bool = False
    evaluated_offline: bool = False

    @property
    def source(self) -> Source:
        """Whether this is the result of `train()` or of `evaluate()`."""
        return "train" if self.ends_iteration else "evaluation"

    @property
    def fresh(self) -> Result:
        """The result without the earlier evaluations that RLlib repeats in it."""
        whole = self.result if self.ends_iteration else {EVALUATION_RESULTS: self.result}
        fresh = dict(whole)
        evaluation = fresh.pop(EVALUATION_RESULTS, {})
        new = {key: value for key, value in evaluation.items() if self._is_new(key)}
        if new:
            fresh[EVALUATION_RESULTS] = new
        return fresh

    def _is_new(self, evaluation_key: str) -> bool:
        return self.evaluated_offline if evaluation_key in _OFFLINE_KEYS else self.played_episodes


class Feature:
    """The part of a callback that lives in the Algorithm's process.

    A subclass overrides what it needs. `lifecycle.py` calls the methods.
    """

    stage = Stage.LOG

    def before_iteration(self) -> None:
        """Is called at the start of each `train()`."""

    def before_evaluation(self) -> None:
        """Is called at the start of each evaluation, a manual one too."""

    def receive(self, source: Source, contents: Any) -> None:
        """Gets what this feature's listener collected on a runner."""

    def watch_update(self, by_module: Result) -> None:
        """Gets what a learner logged in one round of updates, before it is averaged."""

    def watch_sampling(self, logged: Result) -> None:
        """Gets what a training runner logged in one round of sampling, before it is merged."""

    def after_training(self, result: Result) -> None:
        """Gets RLlib's result of an iteration, before the iteration is counted as finished."""

    def add_to_result(self, source: Source, result: Result) -> None:
        """Gets an iteration's or an evaluation's result, to add values for others to see."""

    def react(self, report: Report) -> None:
        """Gets the result once all callbacks have had it."""

    def before_save(self) -> None:
        """Is called before a checkpoint, to bring its part of `run.saved` up to date."""

    def after_restore(self) -> None:
        """Is called once `run.saved` holds what the checkpoint had."""

    def after_failure(self) -> None:
        """Is called when an iteration or an evaluation has raised. The process may soon end."""

    def after_last_iteration(self) -> None:
        """Is called when the run is stopped, while all features still work."""

    def before_stop(self) -> None:
        """Is called when the run ends, before its writes get their last try."""


def scalars(result: Mapping[Any, Any]) -> Iterator[tuple[str, float]]:
    """Yields each number in a result, NaN too, with its slash path. The config is left out."""
    for path, value in leaves({key: value for key, value in result.items() if key != "config"}):
        if isinstance(value, numbers.Real | np.bool_) or _is_0d_number(value):
            yield path, float(value)


def _is_0d_number(value: Any) -> bool:
    """True for a 0-d numpy array or torch tensor."""
    return getattr(value, "shape", None) == () and getattr(value.dtype, "kind", "f") in "biuf"
