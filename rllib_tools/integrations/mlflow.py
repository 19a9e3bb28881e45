"""Episodes in MLflow."""

import json
import re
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
from rllib_tools.integrations.feed import EpisodeSeries, File, Item, Table, Video
from rllib_tools.output.mlflow_names import mlflow_name
from rllib_tools.support.imports import need
from rllib_tools.support.log import WarnOnce
from rllib_tools.viewer.page import exact

__all__ = ["EpisodeSender", "MLflowEpisodeLogger"]

_mlflow = need("mlflow", "mlflow")
# Each series of each episode is a metric of its own. Ray reads the latest value of all a run's
# metrics for each result that it logs, so many of them slow every result down.
MAX_SERIES_OF_EPISODE = 25
MAX_METRICS = 500
MAX_POINTS = 500_000
_METRICS_IN_A_BATCH = 1000
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
# MLflow shows the files that this tag lists as tables. A tag can have 8,000 characters.
_TABLES_TAG = "mlflow.loggedArtifacts"
_MAX_TAG_LENGTH, _MAX_LISTED = 8000, 75
_OUR_TABLES = ("episodes/", "incidents/", "episode_steps/")


class MLflowEpisodeLogger(base.EpisodeLogger, MLflowLoggerCallback):
    """Ray's `MLflowLoggerCallback`, extended to send episodes. It takes Ray's arguments too.

    Args:
        every: Sends an episode every Nth iteration. By default it sends the first episode at or
            after iterations 1, 2, 4, 8, ..., and the last one.
        select: Which episode of an evaluation to send, if the run has no `TraceEpisode`.
        keys: Glob patterns of the series to send.
        video: Whether to also send a video of the evaluation episode.
    """

    _tracker = "MLflow"

    def setup(self, *args: Any, **kwargs: Any) -> None:
        tune_loggers.route_mlflow_params(self, self._log_config)
        super().setup(*args, **kwargs)

    def _log_config(self, run_id: str) -> None:
        for trial, config in self._configs.items():
            if tune_loggers.mlflow_run_id(self, trial) == run_id:
                _log_params(run_id, config)

    def _log_row(self, iteration: int, trial: Trial, result: Result) -> None:
        self._set_up()
        if tune_loggers.mlflow_run_id(self, trial) is None:  # the server was down at its start
            self._start(trial, self._configs[trial])
        super()._log_row(iteration, trial, _renamed(result))

    def _end(self, trial: Trial, failed: bool) -> None:
        self._run_id(trial)  # without a run, Ray's own error would not name the cause
        super()._end(trial, failed)

    def _sender(self, trial: Trial) -> base.Send:
        return _Run(self._run_id(trial)).send

    def _run_id(self, trial: Trial) -> str:
        run_id = tune_loggers.mlflow_run_id(self, trial)
        if run_id is None:
            raise ConnectionError("MLflow has no run for this trial yet.")
        return run_id


class EpisodeSender(base.Sender):
    __doc__ = base.Sender.__doc__
    _tracker = "MLflow"

    def _sender(self, run: Any) -> base.Send:
        return _Run(run.info.run_id).send


def _renamed(values: dict[str, Any]) -> dict[str, Any]:
    """The nested values by slash path, under names that MLflow takes."""
    return {mlflow_name(str(key)): value for key, value in flatten_dict(values).items()}


def _log_params(run_id: str, config: dict[str, Any]) -> None:
    """Logs a trial's config. MLflow lets no parameter change, so a new value becomes a tag."""
    client = _mlflow.MlflowClient()
    logged = client.get_run(run_id).data
    for name, value in _renamed(config).items():
        if name not in logged.params:
            client.log_param(run_id, name, value)
            continue
        tag = mlflow_name(f"current/{name}")
        shown = logged.tags.get(tag, logged.params[name])
        if _ADDRESS.sub("", shown) != _ADDRESS.sub("", str(value)):
            client.set_tag(run_id, tag, value)


class _Run:
    def __init__(self, run_id: str) -> None:
        self._id = run_id
        self._client = _mlflow.MlflowClient()
        self._tables: list[dict[str, str]] = []
        self._num_metrics = self._num_points = 0
        self._warn = WarnOnce()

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
        """Logs the series that fit as metrics. If some do not, all go into a table too."""
        charted = self._take_room(episode)
        now = int(time.time() * 1000)
        metrics = []
        for name in charted:
            steps, values = episode.series[name]
            key = mlflow_name(f"episode/{episode.source}/{name}/{episode.label}")
            points = zip(steps.tolist(), values.tolist(), strict=True)
            metrics += [_mlflow.entities.Metric(key, value, now, step) for step, value in points]
        for start in range(0, len(metrics), _METRICS_IN_A_BATCH):
            self._client.log_batch(self._id, metrics[start : start + _METRICS_IN_A_BATCH])
        if len(charted) < len(episode.series):
            self._warn(
                "metrics",
                f"MLflow gets {MAX_SERIES_OF_EPISODE} series of an episode as metrics, and "
                f"{MAX_METRICS} such metrics with {MAX_POINTS:,} points in a run. The others are "
                "in the tables in episode_steps/. Pick series with keys=.",
            )
            self._log_table(episode.as_table())

    def _take_room(self, episode: EpisodeSeries) -> list[str]:
        """Returns the names of the series that fit the bounds, and counts them as sent."""
        # The reward comes first, since hundreds of infos would leave no room for it.
        ranked = sorted(episode.series, key=lambda name: not name.startswith("reward/"))
        fitting = []
        for name in ranked[:MAX_SERIES_OF_EPISODE]:
            num_points = self._num_points + len(episode.series[name].steps)
            if self._num_metrics < MAX_METRICS and num_points <= MAX_POINTS:
                fitting.append(name)
                self._num_metrics += 1
                self._num_points = num_points
        return fitting

    def _log_table(self, table: Table) -> None:
        """Logs a table as `log_table` does. That would round numbers, and fail on a full tag."""
        path, columns = f"{table.name}/{table.label}.json", table.columns
        data = [[exact(row.get(name)) for name in columns] for row in table.rows]
        self._log_file(path, json.dumps({"columns": columns, "data": data}).encode())
        listed = json.loads(self._client.get_run(self._id).data.tags.get(_TABLES_TAG, "[]"))
        others = [each for each in listed if not each["path"].startswith(_OUR_TABLES)]
        self._tables = [*self._tables, {"path": path, "type": "table"}][-_MAX_LISTED:]
        while self._tables and len(json.dumps([*others, *self._tables])) > _MAX_TAG_LENGTH:
            del self._tables[0]
        self._client.set_tag(self._id, _TABLES_TAG, json.dumps([*others, *self._tables]))

    def _log_file(self, path: str, data: bytes) -> None:
        folder, _, name = path.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(data)
            self._client.log_artifact(self._id, str(Path(scratch, name)), folder or None)
