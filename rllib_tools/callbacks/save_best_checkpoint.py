"""`SaveBestCheckpoint`."""

import copy
import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from ray.rllib.core import (
    COMPONENT_ENV_RUNNER,
    COMPONENT_LEARNER,
    COMPONENT_LEARNER_GROUP,
    COMPONENT_RL_MODULE,
    DEFAULT_MODULE_ID,
)

from rllib_tools import compat
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.metric import DEFAULT_METRIC, Metric, MetricSettings, is_of_episodes
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.callbacks.schedule import Report, Stage
from rllib_tools.evaluation import connectors
from rllib_tools.evaluation.function import Ledger
from rllib_tools.evaluation.policy_state import PolicyState
from rllib_tools.output import best
from rllib_tools.output.folder import Folder


@dataclass(frozen=True, kw_only=True)
class BestSettings(MetricSettings, OutputSettings):
    """Args:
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


class SaveBestCheckpoint(Callback):
    """Keeps the checkpoint whose weights earned the best score, in best/."""

    options = Options(BestSettings)
    _settings: BestSettings

    def _start(self) -> None:
        algorithm, run_id = self._run.algorithm, self._run.run_id
        config = algorithm.config
        asynchronous = compat.syncs_connectors_itself(config)
        of_evaluation = is_of_episodes(self._settings.metric)
        if asynchronous and (not of_evaluation or algorithm.eval_env_runner_group is None):
            raise ValueError(
                "This algorithm's learner never pauses, so only evaluation runners know which "
                f"weights earned a score. Set evaluation_interval, and use {DEFAULT_METRIC}."
            )
        self._outrun = of_evaluation and (asynchronous or config.evaluation_parallel_to_training)
        self._home = self._claim(self._root() / "best")
        self._metric = Metric(self._settings.metric, self._run, self._channel)
        # After a restore: the runs that this one continues, and where the last one kept its best.
        self._state = self._schedule.state(self._channel, runs=[run_id], folder=self._home.path)
        self._schedule.after_callbacks(Stage.CHECKPOINT, self._judge)

    def _judge(self, report: Report) -> None:
        value = self._metric.read(report)
        if value is None or not math.isfinite(value):
            return
        with self._writing("the best checkpoint", report.result):
            folder, pointer = self._find_best()
            if pointer is None or self._settings.gain(value, pointer["value"]) > 0:
                ledger = Ledger.of(self._run)
                shipment = ledger.latest if report.played_episodes else None
                played = ledger.played if is_of_episodes(self._settings.metric) else None
                facts = {
                    "metric": self._settings.metric,
                    "mode": self._settings.mode,
                    "value": value,
                    "iteration": self._run.iteration,
                    "episodes": shipment and shipment.path,
                    "run_id": self._run.run_id,
                }
                best.replace_best(folder, facts, lambda new: self._save(new, played))

    def _find_best(self) -> tuple[Folder, dict[str, Any] | None]:
        """The disk is the judge: it may hold a best that is newer than the restored checkpoint."""
        state, folder = self._state, self._home
        if self._run.run_id not in state["runs"]:
            state["runs"].append(self._run.run_id)
        pointer = best.read_pointer(folder)
        if pointer is not None and not self._is_ours(pointer):
            folder = dataclasses.replace(folder, path=f"{folder.path}_{self._run.run_id}")
            self._run.warn("foreign best", f"{self._home} is another run's, so ours is {folder}.")
            pointer = best.read_pointer(folder)
        earlier = dataclasses.replace(folder, path=state["folder"])
        if not pointer and (inherited := best.read_pointer(earlier)) and self._is_ours(inherited):
            best.copy_best(earlier, inherited, folder)
            pointer = inherited
        state["folder"] = folder.path
        return folder, pointer or None

    def _is_ours(self, pointer: dict[str, Any]) -> bool:
        asked = pointer.get("metric"), pointer.get("mode")
        settings = self._settings
        return pointer.get("run_id") in self._state["runs"] and asked == (
            settings.metric,
            settings.mode,
        )

    def _save(self, folder: Folder, played: PolicyState | None) -> None:
        algorithm = self._run.algorithm
        if played is None and self._outrun:
            played = self._held_by_runners()
        state = played and _as_played(copy.deepcopy(algorithm.get_state()), played)
        algorithm.save_to_path(folder.path, state=state, filesystem=folder.filesystem)

    def _held_by_runners(self) -> PolicyState:
        """Training has gone on since RLlib's own loop began, but its runners hold their weights."""
        algorithm = self._run.algorithm
        group = algorithm.eval_env_runner_group
        weights, *_ = group.foreach_env_runner(
            lambda runner: runner.module.get_state(),
            local_env_runner=not group.num_remote_env_runners(),
            remote_worker_ids=group.healthy_worker_ids()[:1],
            timeout_seconds=algorithm.config.evaluation_sample_timeout_s,
        )
        by_module = weights if algorithm.config.is_multi_agent else {DEFAULT_MODULE_ID: weights}
        return PolicyState(by_module, self._run.env_steps)


def _as_played(state: dict[str, Any], played: PolicyState) -> dict[str, Any]:
    """Puts the policy that earned the score into the algorithm's state."""
    modules = state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER][COMPONENT_RL_MODULE]
    for module in played.weights.keys() & modules.keys():
        if unknown := played.weights[module].keys() - modules[module].keys():
            raise ValueError(f"the learner has no place for the evaluated weights {unknown}")
        modules[module].update(played.weights[module])
    if played.connectors:
        state.get(COMPONENT_ENV_RUNNER, state).update(connectors.nested(played.connectors))
    return state
