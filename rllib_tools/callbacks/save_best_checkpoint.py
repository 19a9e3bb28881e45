"""`SaveBestCheckpoint`."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.checkpoint_write import CheckpointWrite, clear_abandoned, held_by_runners
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.compat import private
from rllib_tools.compat.types import State
from rllib_tools.output.best import Best, BestFolder, Lineage
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Heartbeat
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import LiveRun, RecordedEvaluation, StoredFile
from rllib_tools.runtime.watched_metric import (
    DEFAULT_METRIC,
    MetricSettings,
    WatchedMetric,
    is_of_episodes,
)


@dataclass(frozen=True, kw_only=True)
class BestSettings(MetricSettings, OutputSettings):
    """The options of `SaveBestCheckpoint`.

    Args:
        metric: A slash path into the result: an evaluation metric, or a value that you log.
        mode: Whether higher ("max") or lower ("min") is better.
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """

    def __post_init__(self) -> None:
        MetricSettings.__post_init__(self)
        OutputSettings.__post_init__(self)
        if self.metric.startswith(("env_runners/", "learners/")):
            raise ValueError(
                f"{self.metric} is earned by weights that training has changed by the time it is "
                f"known, so no checkpoint can hold them. Use an evaluation's: {DEFAULT_METRIC}."
            )


class BestKeeper(Feature):
    """Takes a checkpoint whenever the metric may be a new best, and offers it to `BestFolder`."""

    stage = Stage.CHECKPOINT

    def __init__(self, run: LiveRun, channel: str, settings: BestSettings, owner: str) -> None:
        self._run = run
        self._settings = settings
        asynchronous = private.is_asynchronous(run.config)
        of_evaluation = is_of_episodes(settings.metric)
        has_runners = run.algorithm.eval_env_runner_group is not None or run.has_budget
        if asynchronous and not (of_evaluation and has_runners):
            raise ValueError(
                "This algorithm's learner never pauses, so only evaluation runners know which "
                f"weights earned a score. Set evaluation_interval, and use {DEFAULT_METRIC}."
            )
        trains_meanwhile = asynchronous or run.config.evaluation_parallel_to_training
        self._learner_is_ahead = of_evaluation and trains_meanwhile
        self._home = run.claim(run.writable_folder(settings.output_dir) / "best", owner)
        self._folder = BestFolder(self._home, settings.gain, run.warn)
        self._metric = WatchedMetric(settings.metric, run, channel)
        # The runs that this one continues, the latest best/ folder, and the earlier ones.
        self._saved: State = {"runs": [], "folder": str(self._home), "earlier": []}
        run.saved[channel] = self._saved
        # The best value in storage, once the writer has looked, and the latest value offered.
        self._stored: float | None = None
        self._offered: tuple[float, CheckpointWrite] | None = None
        clear_abandoned()

    def before_iteration(self) -> None:
        self._update_lineage()

    def before_save(self) -> None:
        self._update_lineage()

    def after_restore(self) -> None:
        self._stored = None  # the checkpoint may lead to another run's best

    def react(self, report: Report) -> None:
        value = self._metric.read(report)
        if value is None or not math.isfinite(value):
            return
        if all(self._settings.gain(value, known) > 0 for known in self._values_to_beat()):
            self._offer(value, report)

    def _update_lineage(self) -> None:
        """Adds this run, and its folder, to those that a restored checkpoint came with."""
        saved = self._saved
        if self._run.run_id not in saved["runs"]:
            saved["runs"].append(self._run.run_id)
        if saved["folder"] != str(self._home):
            saved.update(folder=str(self._home), earlier=[*saved["earlier"], saved["folder"]])

    def _values_to_beat(self) -> Iterator[float]:
        if self._offered is not None:
            value, write = self._offered
            if not write.is_released:
                yield value
        # After that, since the writer sets it before it releases the write.
        if self._stored is not None:
            yield self._stored

    def _offer(self, value: float, report: Report) -> None:
        self._update_lineage()
        run, settings = self._run, self._settings
        latest = run.latest_evaluation if report.played_episodes else None
        episodes = latest.file if latest else StoredFile()
        best = Best(settings.metric, settings.mode, value, run.iteration, None, run.run_id)
        lineage = Lineage(tuple(self._saved["runs"]), tuple(self._saved["earlier"]))

        def played() -> RecordedEvaluation | None:
            if latest is None and self._learner_is_ahead:
                return held_by_runners(run)
            return latest if is_of_episodes(settings.metric) else None

        def store(checkpoint: Folder, progress: Heartbeat) -> None:
            new = dataclasses.replace(best, episodes=episodes.path)
            self._stored = self._folder.offer(new, checkpoint, lineage, progress)

        what = f"the best checkpoint, of iteration {run.iteration}, to {self._home}"
        write = CheckpointWrite(run, played, store, what, run.faults.callbacks[report.source])
        write.key = self
        self._offered = value, write
        run.writes.submit(write)


class SaveBestCheckpoint(Callback):
    """Keeps the checkpoint whose weights earned the best score, in best/."""

    options = Options(BestSettings)
    _settings: BestSettings

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        return BestKeeper(run, channel, self._settings, repr(self))
