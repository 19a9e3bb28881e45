"""Episodes in Weights & Biases."""

import functools
import hashlib
import io
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from ray.air.integrations.wandb import WandbLoggerCallback
from ray.tune.experiment import Trial

from rllib_tools.compat import tune_loggers
from rllib_tools.integrations import base
from rllib_tools.integrations.feed import EpisodeSeries, File, Item, Table, Video
from rllib_tools.support.imports import need
from rllib_tools.support.log import WarnOnce, describe_failure

__all__ = ["EpisodeSender", "WandbEpisodeLogger"]

_wandb = need("wandb", "wandb")
# W&B cuts off a longer table.
MAX_ROWS = 10_000
MAX_CHARTS = 20
# W&B makes the name of an artifact and of a file from a table's key, and refuses long ones.
_MAX_ARTIFACT_NAME = 128
_MAX_KEY_BYTES = 200


class WandbEpisodeLogger(base.EpisodeLogger, WandbLoggerCallback):
    """Ray's `WandbLoggerCallback`, extended to send episodes. It takes Ray's arguments too.

    Args:
        every: Sends an episode every Nth iteration. By default it sends the first episode at or
            after iterations 1, 2, 4, 8, ..., and the last one.
        select: Which episode of an evaluation to send, if the run has no `TraceEpisode`.
        keys: Glob patterns of the series to send.
        video: Whether to also send a video of the evaluation episode.
    """

    _tracker = "W&B"

    def setup(self, *args: Any, **kwargs: Any) -> None:
        tune_loggers.allow_calls(self)
        super().setup(*args, **kwargs)

    def _sender(self, trial: Trial) -> base.Send:
        call = functools.partial(tune_loggers.call_in_wandb_run, self, trial)
        return lambda item: call(functools.partial(_send_in_actor, item))


class EpisodeSender(base.Sender):
    __doc__ = base.Sender.__doc__
    _tracker = "W&B"

    def _sender(self, run: Any) -> base.Send:
        return _Run(run).send


class _Run:
    """Puts items into one W&B run.

    It adds to the row that is open, since a row of our own would move the step axis on.
    """

    def __init__(self, run: Any) -> None:
        self.warn = WarnOnce()
        self._run = run
        self._logged_at: dict[str, int] = {}
        self._curves: dict[str, list[list[list[Any]]]] = defaultdict(list)

    def send(self, item: Item) -> None:
        match item:
            case EpisodeSeries():
                self._log_episode(item)
            case Table():
                self._log_table(item)
            case Video(label, mp4):
                video = _wandb.Video(io.BytesIO(mp4), label, format="mp4")
                self._log("episode_video", label, video)
            case File(name, data):
                path = Path(self._run.dir, name)
                path.write_bytes(data)
                self._run.save(str(path), base_path=self._run.dir, policy="now")
                if name.endswith(".html"):
                    self._log("report", "", _wandb.Html(str(path), inject=False))

    def _log_episode(self, episode: EpisodeSeries) -> None:
        self._log_table(episode.as_table())
        for name, (steps, values) in episode.series.items():
            key = f"episode_{episode.source}/{name}"
            has_room = key in self._curves or len(self._curves) < MAX_CHARTS
            if not has_room or len(steps) > MAX_ROWS:
                self.warn(
                    "charts",
                    f"W&B gets charts of {MAX_CHARTS} series of up to {MAX_ROWS:,} steps. Others, "
                    f"such as {name}, are in the table episode_steps. Pick series with keys=.",
                )
                continue
            pairs = zip(steps.tolist(), values.tolist(), strict=True)
            try:
                self._log_chart(key, name, [[step, value, episode.label] for step, value in pairs])
            except Exception:  # it must not cost the other charts
                self.warn(key, describe_failure(f"Sending the chart of {name} to W&B"))

    def _log_chart(self, key: str, title: str, points: list[list[Any]]) -> None:
        """Adds an episode's line to a chart, and drops the oldest lines if they do not fit.

        A chart shows only its latest table, so that table has all the lines.
        """
        lines = self._curves[key]
        lines.append(points)
        while sum(map(len, lines)) > MAX_ROWS:
            del lines[0]
        rows = [point for line in lines for point in line]
        table = _wandb.Table(["step", "value", "iteration"], rows)
        chart = _wandb.plot.line(table, "step", "value", stroke="iteration", title=title)
        self._run.log({self._fitted(key): chart}, commit=False)

    def _log_table(self, table: Table) -> None:
        columns = table.columns
        rows = [[row.get(name) for name in columns] for row in table.rows]
        for start in range(0, len(rows), MAX_ROWS):
            key = f"{table.name}_from_row_{start}" if start else table.name
            self._log(key, table.label, _wandb.Table(columns, rows[start : start + MAX_ROWS]))

    def _log(self, key: str, label: str, value: object) -> None:
        """Adds a value to the open row. If that has the key already, the label is added to it."""
        is_taken = self._logged_at.get(key) == self._run.step
        self._logged_at[key] = self._run.step
        if is_taken:
            key = f"{key}_{label}"
        self._run.log({self._fitted(key): value}, commit=False)

    def _fitted(self, key: str) -> str:
        """The key, or if W&B would refuse it as too long, its beginning and a hash of the whole."""

        def fits(text: str) -> bool:
            # W&B drops other characters from an artifact's name, and adds a checksum of 7.
            artifact = re.sub(r"[^a-zA-Z0-9_.-]", "", f"run-{self._run.id}-{text}_table")
            return len(artifact) + 7 <= _MAX_ARTIFACT_NAME and len(text.encode()) <= _MAX_KEY_BYTES

        if fits(key):
            return key
        mark = f"--{hashlib.sha256(key.encode()).hexdigest()[:8]}"
        while key and not fits(key + mark):
            key = key[:-1]
        return key + mark


@functools.cache
def _actors_run() -> _Run:
    """The run of the actor that this is called in. Ray starts one for each trial."""
    return _Run(_wandb.run)


def _send_in_actor(item: Item) -> None:
    run = _actors_run()
    try:
        run.send(item)
    except Exception:  # it would end the actor, and with it Tune's own rows
        run.warn(type(item).__name__, describe_failure("Sending episodes to W&B"))
