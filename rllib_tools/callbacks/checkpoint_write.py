"""Saves a checkpoint to a temporary folder, from which the writer thread stores it later."""

import contextlib
import copy
import operator
import os
import shutil
import tempfile
import time
from collections.abc import Callable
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

from rllib_tools.compat.types import State
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Heartbeat, Tally, Write
from rllib_tools.runtime.lifecycle import STATE_KEY
from rllib_tools.runtime.run import LiveRun, RecordedEvaluation

_PREFIX = "rllib_tools_best_"
_LOCK = "in_use.lock"
# A folder without a lock is being made just now, or is of a version that took none.
_UNLOCKED_SECONDS = 24 * 3600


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
    """Removes the scratch folders of processes that were killed."""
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
    """Puts the policy that earned the score into the algorithm's state."""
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
