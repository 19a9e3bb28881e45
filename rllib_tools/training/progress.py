"""One line for each iteration, in place of Tune's tables."""

import difflib
import math

from ray import tune
from ray.tune.experiment import Trial

from rllib_tools.compat.types import Result
from rllib_tools.runtime.results import scalars
from rllib_tools.support.log import WarnOnce


class IterationPrinter(tune.Callback):
    def __init__(self, stop: object) -> None:
        self._stop = stop if isinstance(stop, dict) else {}
        self._warn = WarnOnce()

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Result, **info: object
    ) -> None:
        values = {path: value for path, value in scalars(result) if not math.isnan(value)}
        number = result["training_iteration"]
        last = self._stop.get("training_iteration")
        parts = [f"iteration {number:>3}" + (f"/{last}" if last else "")]
        parts.append(f"{values.get('time_total_s', 0):4.0f} s")
        parts.append(f"{values.get('num_env_steps_sampled_lifetime', 0):9,.0f} steps")
        sources = {"return": "env_runners"}
        # RLlib reports an evaluation once more in the iteration after it.
        if (interval := trial.config.get("evaluation_interval")) and number % interval == 0:
            sources["evaluation"] = "evaluation/env_runners"
        for label, path in sources.items():
            if (value := values.get(f"{path}/episode_return_mean")) is not None:
                parts.append(f"{label} {value:7.2f}")
        print(*([trial.trial_id] if len(trials) > 1 else []), *parts, sep="  ", flush=True)
        if result.get("stop_reason"):
            print(f"Stopped: {result['stop_reason']}", flush=True)
        self._check_stop_keys(dict(scalars(result)))

    def _check_stop_keys(self, values: dict[str, float]) -> None:
        """Tune never stops on a key that is misspelt."""
        for key in self._stop.keys() - values.keys():
            if near := difflib.get_close_matches(key, values, n=1, cutoff=0.9):
                self._warn(
                    key, f"The stop key {key!r} is not in the result. Did you mean {near[0]!r}?"
                )


# Tune pickles its callbacks, so `train --resume` finds this name in experiments up to 0.2.0.
Progress = IterationPrinter
