"""`max_steps="auto"`: where to cut an evaluation episode that may never end."""

import math

import gymnasium

from rllib_tools.compat.types import Result
from rllib_tools.evaluation.options import MAX_STEPS
from rllib_tools.runtime.run import LiveRun

# A greedy policy can circle for ever in an env whose episodes exploration does end.
_TIMES_THE_LONGEST = 10
_LEAST = 1_000
# Before training has sampled, or offline, nothing tells how long episodes are.
_WITHOUT_TRAINING = 10_000


class StepLimit:
    """The limit of one run's evaluation episodes, which follows the longest of its training."""

    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._saved = run.saved["step limit"] = {"longest": 0}
        config = run.evaluation_config
        spec = gymnasium.registry.get(config.env) if isinstance(config.env, str) else None
        limit = config.env_config.get("max_episode_steps") or (spec and spec.max_episode_steps)
        self._time_limit = limit if isinstance(limit, int) and limit > 0 else 0

    def note(self, logged: Result) -> None:
        """Takes what a training runner logged in one round of sampling."""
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
        """The step at which to cut an episode now."""
        if self._time_limit:
            return max(MAX_STEPS, self._time_limit)
        longest = self._saved["longest"]
        if not longest:
            return _LEAST if self.is_a_guess else _WITHOUT_TRAINING
        return max(_LEAST, min(_TIMES_THE_LONGEST * longest, max(MAX_STEPS, 2 * longest)))

    def explain(self) -> str:
        """The warning for episodes that were cut at this limit."""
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
