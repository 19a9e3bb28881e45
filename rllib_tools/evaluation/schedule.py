"""Chooses when to evaluate and where to cut an episode, if the user has set neither.

It goes by env steps and not by time, so that a run chooses the same iterations each time.
"""

import math

import gymnasium

from rllib_tools.compat import private
from rllib_tools.compat.types import Result
from rllib_tools.evaluation.options import MAX_STEPS
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun

# A greedy policy can circle for ever in an env whose episodes exploration does end.
_TIMES_THE_LONGEST = 10
_LEAST = 1_000
# Before training has sampled, or offline, nothing tells how long episodes are.
_WITHOUT_TRAINING = 10_000
# An evaluation also costs a checkpoint and some files, however few steps it takes.
_LEAST_GAP = 4
# Whatever the budget, the run is evaluated again once it is this many times as old.
_GROWTH = 10
# A stopping run is evaluated unless it has trained less than this share more since the last time.
_SHARE_FOR_A_LAST = 0.1


class StepLimit:
    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._saved = run.saved["step limit"] = {"longest": 0}
        config = run.evaluation_config
        spec = gymnasium.registry.get(config.env) if isinstance(config.env, str) else None
        limit = config.env_config.get("max_episode_steps") or (spec and spec.max_episode_steps)
        self._time_limit = limit if isinstance(limit, int) and limit > 0 else 0

    def note(self, logged: Result) -> None:
        longest = logged["episode_len_max"].peek() if "episode_len_max" in logged else math.nan
        if longest > self._saved["longest"]:
            self._saved["longest"] = int(longest)

    @property
    def is_a_guess(self) -> bool:
        """Whether training is still in its first episodes, which may be longer than the limit."""
        has_sampled = self._run.config.is_online and self._run.env_steps > 0
        return has_sampled and not self._saved["longest"] and not self._time_limit

    @property
    def steps(self) -> int:
        if self._time_limit:
            return max(MAX_STEPS, self._time_limit)
        longest = self._saved["longest"]
        if not longest:
            return _LEAST if self.is_a_guess else _WITHOUT_TRAINING
        return max(_LEAST, min(_TIMES_THE_LONGEST * longest, max(MAX_STEPS, 2 * longest)))

    def explain(self) -> str:
        why = "far past the longest episode of training"
        if self.is_a_guess:
            why = (
                "since no episode of training has ended yet. Until one does, such an evaluation "
                "chooses no best checkpoint, and counts for no stop rule"
            )
        elif not self._saved["longest"]:
            why = "since the env may never end"
        return (
            f"Evaluation episodes were cut at step {self.steps:,}, {why}. Give the env a time "
            "limit, or set the step with RecordEvaluation(max_steps=...)."
        )


class Schedule(Feature):
    """Evaluates a run early, then within a budget of env steps, and when it stops.

    The user did not ask for these evaluations, so a failure in one does not end the run.
    """

    def __init__(self, run: LiveRun, budget: float, limit: StepLimit) -> None:
        self._run = run
        self._budget = budget
        self._limit = limit
        # The iteration of the last evaluation, and the env steps by which it is paid for.
        self._saved = run.saved["schedule"] = {"iteration": 0, "paid_at": 0}
        self._is_ahead = False  # whether training has gone on since the last evaluation

    def note(self, num_steps: int) -> None:
        run = self._run
        self._is_ahead = False
        if run.is_inside_train and num_steps:  # a manual evaluation is the user's own expense
            self._saved["paid_at"] = run.env_steps + int(num_steps / self._budget)

    def after_training(self, result: Result) -> None:
        run, self._is_ahead = self._run, True
        if self._is_due(run.iteration + 1):
            # If it plays nothing, it is tried again only when the run is several times as old.
            self._saved.update(iteration=run.iteration + 1, paid_at=_GROWTH * run.env_steps)
            with run.guarded("scheduled evaluation", "An evaluation"):
                result.update(private.run_one_evaluation(run.algorithm))

    def after_restore(self) -> None:
        self._is_ahead = False

    def after_failure(self) -> None:
        self._is_ahead = False

    def after_last_iteration(self) -> None:
        run = self._run
        if self._is_ahead and run.iteration >= (1 + _SHARE_FOR_A_LAST) * self._saved["iteration"]:
            with run.guarded("scheduled evaluation", "An evaluation"):
                run.algorithm.evaluate()

    def _is_due(self, iteration: int) -> bool:
        last: int = self._saved["iteration"]
        if not last:  # it waits a little to learn how long episodes are
            return not self._limit.is_a_guess or iteration > _LEAST_GAP
        is_paid_for = (
            iteration >= last + _LEAST_GAP and self._run.env_steps >= self._saved["paid_at"]
        )
        return is_paid_for or iteration >= _GROWTH * last
