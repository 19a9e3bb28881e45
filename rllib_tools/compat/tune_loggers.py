"""The insides of Ray's loggers for W&B and MLflow, which give no way to a trial's own run."""

from collections.abc import Callable
from typing import Any

from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.air.integrations.wandb import WandbLoggerCallback, _WandbLoggingActor
from ray.tune.experiment import Trial


def mlflow_run_id(logger: MLflowLoggerCallback, trial: Trial) -> str | None:
    found: str | None = logger._trial_runs.get(trial)
    return found


def allow_calls(logger: WandbLoggerCallback) -> None:
    """Ray's actor, which holds the run, drops charts and files from a result."""
    logger._logger_actor_cls = _CallingActor


def call_in_wandb_run(logger: WandbLoggerCallback, trial: Trial, call: Callable[[], None]) -> None:
    """Has it called where `wandb.run` is the trial's, after the results that came before."""
    logger._trial_queues[trial].put(call)


class _CallingQueue:
    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def get(self) -> object:
        while callable(item := self._queue.get()):
            item()
        return item


class _CallingActor(_WandbLoggingActor):
    def run(self) -> None:
        self.queue = _CallingQueue(self.queue)  # type: ignore[assignment]
        super().run()  # type: ignore[no-untyped-call]
