"""Episodes in Weights & Biases."""

import functools
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from ray.air.integrations.wandb import WandbLoggerCallback
from ray.tune.experiment import Trial

from rllib_tools.compat import tune_loggers
from rllib_tools.integrations import base
from rllib_tools.integrations.items import EpisodeSeries, File, Item, Table, Video
from rllib_tools.support.imports import need
from rllib_tools.support.log import WarnOnce, describe_failure

__all__ = ["EpisodeSender", "WandbEpisodeLogger"]

_wandb = need("wandb", "wandb")
# W&B cuts off a longer table.
MAX_ROWS = 10_000
MAX_CHARTS = 20


class WandbEpisodeLogger(base.EpisodeLogger, WandbLoggerCallback):
    """Ray's `WandbLoggerCallback`, with its arguments, which also sends episodes.

    Args:
        every: Sends the episode of each Nth iteration. By default those of the first at or after
            iterations 1, 2, 4, 8, ..., and the last.
        select: Without a `TraceEpisode`, which episode of an evaluation to send.
        keys: Glob patterns of the series to send.
        video: Whether to send an evaluation episode's video.
    """

    _tracker = "W&B"

    def setup(self, *args: Any, **kwargs: Any) -> None:
        tune_loggers.allow_calls(self)
        super().setup(*args, **kwargs)

    def _sender(self, trial: Trial) -> base.Send:
        def send(item: Item) -> None:
            tune_loggers.call_in_wandb_run(self, trial, functools.partial(_send_in_actor, item))

        return send


class EpisodeSender(base.Sender):
    __doc__ = base.Sender.__doc__
    _tracker = "W&B"

    def _sender(self, run: Any) -> base.Send:
        return _Run(run).send


class _Run:
    """Adds to the row that is open, since a row of our own would move the step axis on."""

    def __init__(self, run: Any) -> None:
        self.warn = WarnOnce()
        self._run = run
        self._logged_at: dict[str, int] = {}
        self._curves: dict[str, list[list[list[Any]]]] = defaultdict(list)

    def send(self, item: Item) -> None:
        match item:
            case EpisodeSeries():
                self._log_episode(item)
            case Table(name, label, rows):
                columns = list({column: None for row in rows for column in row})
                self._log_table(name, label, columns, [list(map(row.get, columns)) for row in rows])
            case Video(label, mp4):
                self._log(
                    "episode_video", label, _wandb.Video(io.BytesIO(mp4), label, format="mp4")
                )
            case File(name, data):
                (path := Path(self._run.dir, name)).write_bytes(data)
                self._run.save(str(path), base_path=self._run.dir, policy="now")
                if name.endswith(".html"):
                    self._log("report", "", _wandb.Html(str(path), inject=False))

    def _log_episode(self, episode: EpisodeSeries) -> None:
        source, label, series = episode
        steps = np.unique(np.concatenate([each.steps for each in series.values()])).tolist()
        by_step = [
            dict(zip(*map(np.ndarray.tolist, each), strict=True)) for each in series.values()
        ]
        rows = [[label, step, *(own.get(step) for own in by_step)] for step in steps]
        self._log_table(f"episode_steps/{source}", label, ["iteration", "step", *series], rows)
        for name, own in zip(series, by_step, strict=True):
            key = f"episode_{source}/{name}"
            if len(own) <= MAX_ROWS and (key in self._curves or len(self._curves) < MAX_CHARTS):
                self._log_chart(key, name, [[step, value, label] for step, value in own.items()])
            else:
                self.warn(
                    "charts",
                    f"W&B gets charts of {MAX_CHARTS} series of up to {MAX_ROWS:,} steps. Others, "
                    f"such as {name}, are in the table episode_steps. Pick series with keys=.",
                )

    def _log_chart(self, key: str, title: str, points: list[list[Any]]) -> None:
        """A chart shows only its latest table, so that has a line for each episode that fits."""
        lines = self._curves[key]
        lines.append(points)
        while sum(map(len, lines)) > MAX_ROWS:
            del lines[0]
        table = _wandb.Table(["step", "value", "iteration"], [p for line in lines for p in line])
        chart = _wandb.plot.line(table, "step", "value", stroke="iteration", title=title)
        self._run.log({key: chart}, commit=False)

    def _log_table(self, key: str, label: str, columns: list[str], rows: list[list[Any]]) -> None:
        for start in range(0, len(rows), MAX_ROWS):
            table = _wandb.Table(columns, rows[start : start + MAX_ROWS])
            self._log(f"{key}_from_row_{start}" if start else key, label, table)

    def _log(self, key: str, label: str, value: object) -> None:
        """A row holds one value for a key, so a second one gets its label into its key."""
        step = self._run.step
        is_taken, self._logged_at[key] = self._logged_at.get(key) == step, step
        self._run.log({f"{key}_{label}" if is_taken else key: value}, commit=False)


@functools.cache
def _actors_run() -> _Run:
    return _Run(_wandb.run)


def _send_in_actor(item: Item) -> None:
    run = _actors_run()
    try:
        run.send(item)
    except Exception:  # it would end the actor, and with it Tune's own rows
        run.warn(type(item).__name__, describe_failure("Sending episodes to W&B"))
