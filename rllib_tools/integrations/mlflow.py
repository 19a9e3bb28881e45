"""Episodes in MLflow."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from rllib_tools.compat import tune_loggers
from rllib_tools.compat.types import Result
from rllib_tools.integrations import base
from rllib_tools.integrations.items import EpisodeSeries, File, Item, Table, Video
from rllib_tools.output.mlflow_names import mlflow_name
from rllib_tools.support.imports import need
from rllib_tools.viewer.numbers import exact

__all__ = ["EpisodeSender", "MLflowEpisodeLogger"]

_mlflow = need("mlflow", "mlflow")
_METRICS_IN_A_BATCH = 1000
# MLflow shows the files that this tag lists as tables. A tag can have 8,000 characters.
_TABLES_TAG, _MAX_LISTED = "mlflow.loggedArtifacts", 75


class MLflowEpisodeLogger(base.EpisodeLogger, MLflowLoggerCallback):
    """Ray's `MLflowLoggerCallback`, with its arguments, which also sends episodes.

    Args:
        every: Sends the episode of each Nth iteration. By default those of the first at or after
            iterations 1, 2, 4, 8, ..., and the last.
        select: Without a `TraceEpisode`, which episode of an evaluation to send.
        keys: Glob patterns of the series to send.
        video: Whether to send an evaluation episode's video.
    """

    _tracker = "MLflow"

    def _start(self, trial: Trial) -> None:
        util: Any = self.mlflow_util
        util.log_params = lambda params_to_log, run_id: type(util).log_params(
            util, _renamed(params_to_log), run_id
        )
        super()._start(trial)

    def _log_row(self, iteration: int, trial: Trial, result: Result) -> None:
        self._set_up()
        if tune_loggers.mlflow_run_id(self, trial) is None:  # the server was down at its start
            self._start(trial)
        super()._log_row(iteration, trial, _renamed(result))

    def _sender(self, trial: Trial) -> base.Send:
        if (run_id := tune_loggers.mlflow_run_id(self, trial)) is None:
            raise ConnectionError("MLflow has no run for this trial yet.")
        return _Run(run_id).send


class EpisodeSender(base.Sender):
    __doc__ = base.Sender.__doc__
    _tracker = "MLflow"

    def _sender(self, run: Any) -> base.Send:
        return _Run(run.info.run_id).send


def _renamed(values: dict[str, Any]) -> dict[str, Any]:
    return {mlflow_name(str(key)): value for key, value in flatten_dict(values).items()}


class _Run:
    def __init__(self, run_id: str) -> None:
        self._id = run_id
        self._client = _mlflow.MlflowClient()
        self._tables: list[dict[str, str]] = []

    def send(self, item: Item) -> None:
        match item:
            case EpisodeSeries():
                self._log_series(item)
            case Table():
                self._log_table(item)
            case Video(label, mp4):
                self._log_file(f"videos/{label}.mp4", mp4)
            case File(name, data):
                self._log_file(name, data)

    def _log_series(self, episode: EpisodeSeries) -> None:
        now, metrics = int(time.time() * 1000), []
        for name, (steps, values) in episode.series.items():
            key = mlflow_name(f"episode/{episode.source}/{name}/{episode.label}")
            points = zip(steps.tolist(), values.tolist(), strict=True)
            metrics += [_mlflow.entities.Metric(key, value, now, step) for step, value in points]
        for start in range(0, len(metrics), _METRICS_IN_A_BATCH):
            self._client.log_batch(self._id, metrics[start : start + _METRICS_IN_A_BATCH])

    def _log_table(self, table: Table) -> None:
        """In the form of `log_table`, which would round numbers, and fail once its tag is full."""
        path = f"{table.name}/{table.label}.json"
        columns = list({name: None for row in table.rows for name in row})
        data = [[exact(row.get(name)) for name in columns] for row in table.rows]
        self._log_file(path, json.dumps({"columns": columns, "data": data}).encode())
        self._tables = [*self._tables, {"path": path, "type": "table"}][-_MAX_LISTED:]
        listed = json.loads(self._client.get_run(self._id).data.tags.get(_TABLES_TAG, "[]"))
        others = [
            each for each in listed if not each["path"].startswith(("episodes/", "incidents/"))
        ]
        self._client.set_tag(self._id, _TABLES_TAG, json.dumps([*others, *self._tables]))

    def _log_file(self, path: str, data: bytes) -> None:
        folder, _, name = path.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(data)
            self._client.log_artifact(self._id, str(Path(scratch, name)), folder or None)
