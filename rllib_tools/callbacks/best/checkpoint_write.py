"""Takes a checkpoint now, for the writer to store later."""

import copy
import operator
import os
from collections.abc import Callable

from ray.rllib.core import (
    COMPONENT_ENV_RUNNER,
    COMPONENT_LEARNER,
    COMPONENT_LEARNER_GROUP,
    COMPONENT_RL_MODULE,
    DEFAULT_MODULE_ID,
)
from ray.rllib.core.learner.learner import Learner

from rllib_tools.callbacks.best.scratch import ScratchFolder
from rllib_tools.compat.types import State
from rllib_tools.output.folder import Folder
from rllib_tools.output.write import Heartbeat, Tally, Write
from rllib_tools.runtime.lifecycle import STATE_KEY
from rllib_tools.runtime.run import LiveRun, RecordedEvaluation


class CheckpointWrite(Write):
    """The write of a checkpoint, in two steps: to a temporary folder, and from there to storage.

    Only the training thread may call the algorithm, and only the writer may wait for storage.

    Args:
        played: Gives the policy that is to stand in the checkpoint in place of the learner's.
        store: Gets the temporary folder.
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

    With RLlib's own loop, those earned the score, also if training has gone on meanwhile.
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
