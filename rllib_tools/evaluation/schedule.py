"""`budget`: when to evaluate a run that has no `evaluation_interval`.

It goes by env steps and not by time, so that a run chooses the same iterations each time.
"""

from rllib_tools.compat import private
from rllib_tools.compat.types import Result
from rllib_tools.evaluation.step_limit import StepLimit
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun

# An evaluation also costs a checkpoint and some files, however few steps it takes.
_LEAST_GAP = 4
# Whatever the budget, the run is evaluated again once it is this many times as old.
_GROWTH = 10
# A stopping run is evaluated unless it has trained less than this share more since the last time.
_SHARE_FOR_A_LAST = 0.1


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
        """Takes the env steps that an evaluation played."""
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
