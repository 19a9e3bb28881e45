"""One line for each iteration, in place of Tune's tables."""

import difflib
import math

from ray import tune
from ray.tune.experiment import Trial

from rllib_tools.compat.types import Result
from rllib_tools.runtime.feature import scalars
from rllib_tools.support.log import WarnOnce


class IterationPrinter(tune.Callback):
    """Prints each result as one line. `stop` comes from the `RunConfig`."""

    def __init__(self, stop: object) -> None:
        self._stop = stop if isinstance(stop, dict) else {}
        self._warn = WarnOnce()

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Result, **info: object
    ) -> None:
        parts = self._describe(trial, result)
        if len(trials) > 1:
            parts.insert(0, trial.trial_id)
        print("  ".join(parts), flush=True)
        if result.get("stop_reason"):
            print(f"Stopped: {result['stop_reason']}", flush=True)
        self._check_stop_keys(dict(scalars(result)))

    def _describe(self, trial: Trial, result: Result) -> list[str]:
        values = {path: value for path, value in scalars(result) if not math.isnan(value)}
        number = result["training_iteration"]
        last = self._stop.get("training_iteration")
        parts = [
            f"iteration {number:>3}/{last}" if last else f"iteration {number:>3}",
            f"{values.get('time_total_s', 0):4.0f} s",
            f"{values.get('num_env_steps_sampled_lifetime', 0):9,.0f} steps",
        ]
        sources = {"return": "env_runners"}
        # RLlib reports an evaluation once more in the iteration after it.
        interval = trial.config.get("evaluation_interval")
        if interval and number % interval == 0:
            sources["evaluation"] = "evaluation/env_runners"
        for label, path in sources.items():
            value = values.get(f"{path}/episode_return_mean")
            if value is not None:
                parts.append(f"{label} {value:7.2f}")
        return parts

    def _check_stop_keys(self, values: dict[str, float]) -> None:
        """Warns of a stop key that is misspelt, on which Tune would never stop."""
        for key in self._stop.keys() - values.keys():
            near = difflib.get_close_matches(key, values, n=1, cutoff=0.9)
            if near:
                self._warn(
                    key, f"The stop key {key!r} is not in the result. Did you mean {near[0]!r}?"
                )


# Tune pickles its callbacks, so `train --resume` finds this name in experiments up to 0.2.0.
Progress = IterationPrinter
