"""`SaveBestCheckpoint`."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.best.checkpoint_write import CheckpointWrite, held_by_runners
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.compat import private
from rllib_tools.compat.types import State
from rllib_tools.output.best import Best, BestFolder, Lineage
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Heartbeat
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import RecordedEvaluation, Run, StoredFile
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
        metric: A slash path into the result: of the evaluation, or a value of your own.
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


class _Best(Feature):
    stage = Stage.CHECKPOINT

    def __init__(self, run: Run, channel: str, settings: BestSettings, owner: str) -> None:
        self._run = run
        self._settings = settings
        algorithm, config = run.algorithm, run.config
        asynchronous = private.is_asynchronous(config)
        of_evaluation = is_of_episodes(self._settings.metric)
        if asynchronous and (not of_evaluation or algorithm.eval_env_runner_group is None):
            raise ValueError(
                "This algorithm's learner never pauses, so only evaluation runners know which "
                f"weights earned a score. Set evaluation_interval, and use {DEFAULT_METRIC}."
            )
        self._outrun = of_evaluation and (asynchronous or config.evaluation_parallel_to_training)
        self._home = run.claim(run.writable_folder(settings.output_dir) / "best", owner)
        self._folder = BestFolder(self._home, settings.gain, run.warn)
        self._metric = WatchedMetric(settings.metric, run, channel)
        # The runs that this one continues, where the last kept its best, and where those before.
        self._saved: State = {"runs": [], "folder": str(self._home), "earlier": []}
        run.saved[channel] = self._saved
        # The best value in storage, once the writer has looked, and that of the latest write.
        self._stored: float | None = None
        self._offered: tuple[float, CheckpointWrite] | None = None

    def before_iteration(self) -> None:
        saved = self._saved
        if self._run.run_id not in saved["runs"]:
            saved["runs"].append(self._run.run_id)
        if saved["folder"] != str(self._home):
            saved.update(folder=str(self._home), earlier=[*saved["earlier"], saved["folder"]])

    def after_restore(self) -> None:
        self._stored = None  # the checkpoint may lead to another run's best

    def react(self, report: Report) -> None:
        value = self._metric.read(report)
        if value is None or not math.isfinite(value):
            return
        if any(self._settings.gain(value, known) <= 0 for known in self._values_to_beat()):
            return
        self.before_iteration()
        run, settings = self._run, self._settings
        latest = run.latest_evaluation if report.played_episodes else None
        episodes = latest.file if latest else StoredFile()
        best = Best(settings.metric, settings.mode, value, run.iteration, None, run.run_id)
        lineage = Lineage(tuple(self._saved["runs"]), tuple(self._saved["earlier"]))

        def played() -> RecordedEvaluation | None:
            if latest is None and self._outrun:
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

    def _values_to_beat(self) -> Iterator[float]:
        if self._offered is not None:
            value, write = self._offered
            if not write.is_released:
                yield value
        # After that, since the writer sets it before it releases the write.
        if self._stored is not None:
            yield self._stored


class SaveBestCheckpoint(Callback):
    """Keeps the checkpoint whose weights earned the best score, in best/."""

    options = Options(BestSettings)
    _settings: BestSettings

    def _feature(self, run: Run, channel: str) -> Feature:
        return _Best(run, channel, self._settings, repr(self))
