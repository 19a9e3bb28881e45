"""The insides of Ray's loggers for W&B and MLflow, which give no way to a trial's own run."""

from collections.abc import Callable
from typing import Any

from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.air.integrations.wandb import WandbLoggerCallback, _WandbLoggingActor
from ray.tune.experiment import Trial


def mlflow_run_id(logger: MLflowLoggerCallback, trial: Trial) -> str | None:
    """The id of a trial's run in MLflow, or None if it has none yet."""
    if not hasattr(logger, "_trial_runs"):  # its `setup` has not reached the server
        return None
    found: str | None = logger._trial_runs.get(trial)
    return found


def route_mlflow_params(logger: MLflowLoggerCallback, log: Callable[[str], None]) -> None:
    """Has `log` called with a run's id, where Ray would give that trial's config to MLflow.

    Ray passes on names that MLflow refuses, and values that PBT has changed, which it refuses too.
    """

    def log_params(params_to_log: dict[str, Any], run_id: str) -> None:
        log(run_id)

    vars(logger.mlflow_util)["log_params"] = log_params


def allow_calls(logger: WandbLoggerCallback) -> None:
    """Makes `call_in_wandb_run` work.

    Ray's own actor, which holds the run, drops charts and files from a result.
    """
    logger._logger_actor_cls = _CallingActor


def call_in_wandb_run(logger: WandbLoggerCallback, trial: Trial, call: Callable[[], None]) -> None:
    """Has `call` run where `wandb.run` is the trial's, after the results that came before."""
    logger._trial_queues[trial].put(call)


class _CallingQueue:
    """The actor's queue, which calls each function in it and passes on all else."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def get(self) -> object:
        """Returns the next item that is Ray's own."""
        while True:
            item = self._queue.get()
            if not callable(item):
                return item
            item()


class _CallingActor(_WandbLoggingActor):
    """Ray's actor for one trial's run, with a `_CallingQueue`."""

    def run(self) -> None:
        self.queue = _CallingQueue(self.queue)  # type: ignore[assignment]
        super().run()  # type: ignore[no-untyped-call]
