"""`SaveBestCheckpoint`."""

import copy
import dataclasses
import math
import operator
from dataclasses import dataclass

from ray.rllib.core import (
    COMPONENT_ENV_RUNNER,
    COMPONENT_LEARNER,
    COMPONENT_LEARNER_GROUP,
    COMPONENT_RL_MODULE,
    DEFAULT_MODULE_ID,
)

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.compat import private
from rllib_tools.compat.types import State
from rllib_tools.output import best
from rllib_tools.output.folder import Folder
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import RecordedEvaluation, Run
from rllib_tools.runtime.watched_metric import (
    DEFAULT_METRIC,
    MetricSettings,
    WatchedMetric,
    is_of_episodes,
)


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
        self._metric = WatchedMetric(settings.metric, run, channel)
        # After a restore: the runs that this one continues, and where the last one kept its best.
        self._state: State = {"runs": [], "folder": self._home.path}
        run.saved[channel] = self._state

    def before_iteration(self) -> None:
        if self._run.run_id not in self._state["runs"]:
            self._state["runs"].append(self._run.run_id)

    def react(self, report: Report) -> None:
        value = self._metric.read(report)
        if value is None or not math.isfinite(value):
            return
        with self._run.writing(
            "the best checkpoint", "train" if report.ends_iteration else "evaluation", report.result
        ):
            folder, pointer = self._find_best()
            if pointer is None or self._settings.gain(value, pointer["value"]) > 0:
                latest = self._run.latest_evaluation if report.played_episodes else None
                played = latest if is_of_episodes(self._settings.metric) else None
                facts = {
                    "metric": self._settings.metric,
                    "mode": self._settings.mode,
                    "value": value,
                    "iteration": self._run.iteration,
                    "episodes": latest and latest.path,
                    "run_id": self._run.run_id,
                }
                best.replace_best(folder, facts, lambda new: self._save(new, played))

    def _find_best(self) -> tuple[Folder, State | None]:
        """The disk is the judge: it may hold a best that is newer than the restored checkpoint."""
        state, folder = self._state, self._home
        self.before_iteration()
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

    def _is_ours(self, pointer: State) -> bool:
        asked = pointer.get("metric"), pointer.get("mode")
        settings = self._settings
        return pointer.get("run_id") in self._state["runs"] and asked == (
            settings.metric,
            settings.mode,
        )

    def _save(self, folder: Folder, played: RecordedEvaluation | None) -> None:
        algorithm = self._run.algorithm
        if played is None and self._outrun:
            played = self._held_by_runners()
        state = _as_played(copy.deepcopy(algorithm.get_state()), played) if played else None
        algorithm.save_to_path(folder.path, state=state, filesystem=folder.filesystem)

    def _held_by_runners(self) -> RecordedEvaluation:
        """Training has gone on since RLlib's own loop began, but its runners hold their weights."""
        algorithm = self._run.algorithm
        group = algorithm.eval_env_runner_group
        assert group is not None
        held, *_ = group.foreach_env_runner(
            operator.methodcaller("get_state", COMPONENT_RL_MODULE),
            local_env_runner=not group.num_remote_env_runners(),
            remote_worker_ids=group.healthy_worker_ids()[:1],
            timeout_seconds=self._run.config.evaluation_sample_timeout_s,
        )
        weights = held[COMPONENT_RL_MODULE]
        by_module = weights if self._run.config.is_multi_agent else {DEFAULT_MODULE_ID: weights}
        return RecordedEvaluation(by_module)


def _as_played(state: State, played: RecordedEvaluation) -> State:
    """Puts the policy that earned the score into the algorithm's state."""
    modules = state[COMPONENT_LEARNER_GROUP][COMPONENT_LEARNER][COMPONENT_RL_MODULE]
    for module in played.weights.keys() & modules.keys():
        if unknown := played.weights[module].keys() - modules[module].keys():
            raise ValueError(f"the learner has no place for the evaluated weights {unknown}")
        modules[module].update(played.weights[module])
    if played.connectors:
        state.get(COMPONENT_ENV_RUNNER, state).update(copy.deepcopy(played.connectors))
    return state


class SaveBestCheckpoint(Callback):
    """Keeps the checkpoint whose weights earned the best score, in best/."""

    options = Options(BestSettings)
    _settings: BestSettings

    def _feature(self, run: Run, channel: str) -> Feature:
        return _Best(run, channel, self._settings, repr(self))
