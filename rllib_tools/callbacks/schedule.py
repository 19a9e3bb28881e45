"""Makes our callbacks' work independent of their order, and keeps their state in checkpoints."""

import copy
import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ray.rllib.utils.metrics import EVALUATION_RESULTS, OFFLINE_EVAL_RUNNER_RESULTS

from rllib_tools import compat
from rllib_tools.evaluation.policy_state import resend_weights
from rllib_tools.log import logger
from rllib_tools.run import RESULT_KEY, Run

_OFFLINE_KEYS = (
    OFFLINE_EVAL_RUNNER_RESULTS,
    "num_healthy_offline_eval_runners",
    "offline_runners_actor_manager_num_outstanding_async_reqs",
    "num_remote_offline_eval_runners_restarts",
)


class Stage(enum.IntEnum):
    """The order of what happens after all of RLlib's callbacks have had the result."""

    HOOKS = enum.auto()
    STOP_RULES = enum.auto()
    CHECKPOINT = enum.auto()
    LOG = enum.auto()


@dataclass(frozen=True)
class Report:
    """The end of an iteration, or of a manual evaluation.

    Attributes:
        result: What `train()` or `evaluate()` returns.
        played_episodes: Whether an evaluation on envs ran just now.
        evaluated_offline: Whether one on a data set did.
    """

    result: dict[str, Any]
    ends_iteration: bool
    played_episodes: bool
    evaluated_offline: bool

    @property
    def fresh(self) -> dict[str, Any]:
        """The result without the earlier evaluations that RLlib repeats in it."""
        whole = self.result if self.ends_iteration else {EVALUATION_RESULTS: self.result}
        fresh = {key: value for key, value in whole.items() if key != EVALUATION_RESULTS}
        evaluation = {
            key: value
            for key, value in whole.get(EVALUATION_RESULTS, {}).items()
            if (self.evaluated_offline if key in _OFFLINE_KEYS else self.played_episodes)
        }
        return {**fresh, EVALUATION_RESULTS: evaluation} if evaluation else fresh


class Schedule:
    """Steps in around the algorithm's `log_result`, `evaluate`, `get_state` and `set_state`.

    RLlib has no hook that comes before or after all callbacks, and none for saving their state.
    """

    def __init__(self, run: Run) -> None:
        self._algorithm = algorithm = run.algorithm
        self._additions: list[Callable[[dict[str, Any]], None]] = []
        self._acts: list[tuple[Stage, Callable[[Report], None]]] = []
        self._states: dict[str, dict[str, Any]] = {}
        self._reasons: list[str] = []
        self._evaluated: set[str] = set()
        self._restored = False
        self._log_result, algorithm.log_result = algorithm.log_result, self._end_iteration
        algorithm.evaluate = functools.partial(self._evaluate, algorithm.evaluate, "envs")
        algorithm.evaluate_offline = functools.partial(
            self._evaluate, algorithm.evaluate_offline, "offline"
        )
        self._get_state, algorithm.get_state = algorithm.get_state, self._save
        self._set_state, algorithm.set_state = algorithm.set_state, self._restore

    @classmethod
    def of(cls, run: Run) -> "Schedule":
        return run.part("schedule", lambda: cls(run))

    def before_callbacks(self, add: Callable[[dict[str, Any]], None]) -> None:
        """Lets `add` put values into each iteration's result before any callback sees it."""
        self._additions.append(add)

    def after_callbacks(self, stage: Stage, act: Callable[[Report], None]) -> None:
        self._acts.append((stage, act))
        self._acts.sort(key=lambda each: each[0])

    def state(self, channel: str, **initial: Any) -> dict[str, Any]:
        """Returns a dict of plain values that is saved with checkpoints and restored from them."""
        self._states[channel] = initial
        return initial

    def stop(self, reason: str) -> None:
        """Ends the run at the end of this iteration."""
        if reason not in self._reasons and len(self._reasons) < 10:
            self._reasons.append(reason)

    def _end_iteration(self, result: dict[str, Any]) -> None:
        for add in self._additions:
            add(result)
        self._log_result(result)
        evaluated, self._evaluated = self._evaluated, set()
        self._act(Report(result, True, "envs" in evaluated, "offline" in evaluated))
        if self._reasons:
            result.update(done=True, stop_reason="; ".join(self._reasons))
            self._reasons = []
            logger.info(
                "Stopping at iteration %d: %s", self._algorithm.iteration, result["stop_reason"]
            )

    def _evaluate(self, evaluate: Callable[..., Any], kind: str, *args: Any, **kwargs: Any) -> Any:
        if kind == "envs" and self._restored:
            self._restored = False
            resend_weights(self._algorithm)
        result = evaluate(*args, **kwargs)
        if compat.is_inside_train(self._algorithm):
            self._evaluated.add(kind)
        else:
            self._act(Report(result, False, kind == "envs", kind == "offline"))
        return result

    def _act(self, report: Report) -> None:
        for _, act in self._acts:
            act(report)

    def _save(self, components: Any = None, **kwargs: Any) -> Any:
        state = self._get_state(components, **kwargs)
        if components is None and self._states:
            state[RESULT_KEY] = copy.deepcopy(self._states)
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        self._set_state(state)
        self._restored = True
        for channel, saved in state.get(RESULT_KEY, {}).items():
            if channel in self._states:
                self._states[channel].update(copy.deepcopy(saved))
