import contextlib
import copy
import dataclasses
import math
import operator
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from ray.rllib.core import (
    COMPONENT_ENV_RUNNER,
    COMPONENT_LEARNER,
    COMPONENT_LEARNER_GROUP,
    COMPONENT_RL_MODULE,
    DEFAULT_MODULE_ID,
)
from ray.rllib.core.learner.learner import Learner

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.compat import private
from rllib_tools.compat.types import State
from rllib_tools.output.best import Best, BestFolder, Lineage
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Heartbeat, Tally, Write
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.lifecycle import STATE_KEY
from rllib_tools.runtime.run import LiveRun, RecordedEvaluation, StoredFile
from rllib_tools.runtime.watched_metric import (
    DEFAULT_METRIC,
    MetricSettings,
    WatchedMetric,
    is_of_episodes,
)

_PREFIX = "rllib_tools_best_"
_LOCK = "in_use.lock"
# A folder without a lock is being made just now, or is of a version that took none.
_UNLOCKED_SECONDS = 24 * 3600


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


class ScratchFolder:
    """A temporary folder that is locked while in use, so a free lock marks it as abandoned."""

    def __init__(self) -> None:
        self._root = tempfile.TemporaryDirectory(prefix=_PREFIX)
        # The training thread takes the lock, and the writer's thread frees it.
        self._lock = FileLock(Path(self._root.name, _LOCK), thread_local=False)
        self._lock.acquire()
        self.path = str(Path(self._root.name, "checkpoint"))

    def remove(self) -> None:
        """Removes the folder. The lock goes last, in case of a kill meanwhile."""
        shutil.rmtree(self.path, ignore_errors=True)
        self._lock.release()
        self._root.cleanup()


def clear_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # It may be another user's. A lock that is taken raises a TimeoutError.
        with contextlib.suppress(OSError):
            if (folder / _LOCK).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    pass
            elif time.time() - folder.stat().st_mtime < _UNLOCKED_SECONDS:
                continue
            shutil.rmtree(folder)


class CheckpointWrite(Write):
    """The write of a checkpoint, in two steps: to a temporary folder, and from there to storage.

    Only the training thread may call the algorithm, and only the writer may wait for storage.
    `played` returns the evaluated policy, which replaces the learner's in the checkpoint.
    """

    def __init__(
        self,
        run: LiveRun,
        played: Callable[[], RecordedEvaluation | None],
        store: Callable[[Folder, Heartbeat], None],
        what: str,
        tally: Tally,
    ) -> None:
        super().__init__(what, tally)
        self.is_released = False
        self._run = run
        self._played = played
        self._store = store
        self._has_tried = False
        self._state: State | None = None
        self._files: ScratchFolder | None = None

    def prepare(self) -> None:
        if self._files is not None:
            return
        algorithm = self._run.algorithm
        if self._state is None:
            if self._has_tried:  # and training has gone on since
                raise ValueError("the weights that earned the score are gone")
            self._has_tried = True
            self._state = _as_played(copy.deepcopy(algorithm.get_state()), self._played())
        files = ScratchFolder()
        try:
            algorithm.save_to_path(files.path, state=copy.deepcopy(self._state))
            # RLlib passes over an error on a remote learner.
            learner = f"{files.path}/{COMPONENT_LEARNER_GROUP}/{COMPONENT_LEARNER}"
            if not os.path.exists(f"{learner}/{Learner.STATE_FILE_NAME}.pkl"):
                raise OSError("the learner did not save its state")
        except BaseException:
            files.remove()
            raise
        self._files, self._state = files, None

    def perform(self, progress: Heartbeat) -> None:
        assert self._files is not None
        self._store(Folder.at(self._files.path), progress)

    def release(self, *, lost: bool) -> None:
        self.is_released, self._state = True, None
        if self._files is not None:
            self._files.remove()


def held_by_runners(run: LiveRun) -> RecordedEvaluation:
    """The weights that the evaluation runners hold.

    In RLlib's own evaluation loop these weights earned the score, even if training has moved on.
    """
    group = run.algorithm.eval_env_runner_group
    assert group is not None
    held, *_ = group.foreach_env_runner(
        operator.methodcaller("get_state", COMPONENT_RL_MODULE),
        local_env_runner=not group.num_remote_env_runners(),
        remote_worker_ids=group.healthy_worker_ids()[:1],
        timeout_seconds=run.config.evaluation_sample_timeout_s,
    )
    weights = copy.deepcopy(held[COMPONENT_RL_MODULE])
    by_module = weights if run.config.is_multi_agent else {DEFAULT_MODULE_ID: weights}
    return RecordedEvaluation(by_module)


def _as_played(state: State, played: RecordedEvaluation | None) -> State:
    if played is None:
        return state
    modules = state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER][COMPONENT_RL_MODULE]
    for module in played.weights.keys() & modules.keys():
        unknown = played.weights[module].keys() - modules[module].keys()
        if unknown:
            raise ValueError(f"the learner has no place for the evaluated weights {unknown}")
        modules[module].update(played.weights[module])
    for key, values in played.saved.items():
        state[STATE_KEY].setdefault(key, {}).update(values)
    if played.connectors:
        state.get(COMPONENT_ENV_RUNNER, state).update(played.connectors)
    return state
