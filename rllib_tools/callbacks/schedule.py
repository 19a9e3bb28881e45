"""Makes our callbacks' work independent of their order, and keeps their state in checkpoints."""

import copy
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ray.rllib.utils.metrics import EVALUATION_RESULTS

from rllib_tools import compat
from rllib_tools.log import logger
from rllib_tools.run import RESULT_KEY, Run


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
        evaluation: The evaluation's result, if one ran just now.
    """

    result: dict[str, Any]
    evaluation: dict[str, Any] | None
    ends_iteration: bool

    @property
    def fresh(self) -> dict[str, Any]:
        """The result without the evaluation that RLlib repeats in the iteration after it."""
        own = self.result.items() if self.ends_iteration else ()
        fresh = {key: value for key, value in own if key != EVALUATION_RESULTS}
        return fresh if self.evaluation is None else {**fresh, EVALUATION_RESULTS: self.evaluation}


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
        self._evaluated = False
        self._log_result, algorithm.log_result = algorithm.log_result, self._end_iteration
        self._evaluate, algorithm.evaluate = algorithm.evaluate, self._end_evaluation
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
        evaluated, self._evaluated = self._evaluated, False
        self._act(Report(result, result.get(EVALUATION_RESULTS) if evaluated else None, True))
        if self._reasons:
            result.update(done=True, stop_reason="; ".join(self._reasons))
            self._reasons = []
            logger.info(
                "Stopping at iteration %d: %s", self._algorithm.iteration, result["stop_reason"]
            )

    def _end_evaluation(self, *args: Any, **kwargs: Any) -> Any:
        result = self._evaluate(*args, **kwargs)
        if compat.is_inside_train(self._algorithm):
            self._evaluated = True
        else:
            self._act(Report(result, result, False))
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
        for channel, saved in state.get(RESULT_KEY, {}).items():
            if channel in self._states:
                self._states[channel].update(copy.deepcopy(saved))
