"""Ray's private attributes that we read or call, each with the reason. See also tune_loggers.py.

tests/test_compat.py fails if an upgrade moves one, or if one is used anywhere else.
"""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow.fs
import ray.tune.registry
import tree
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import COMPONENT_METRICS_LOGGER
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.offline import JsonWriter, OutputWriter
from ray.rllib.utils.metrics import (
    EVALUATION_ITERATION_TIMER,
    OFFLINE_EVALUATION_ITERATION_TIMER,
    TIMERS,
)
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools.compat.types import Result, Runner, State


class TrialStorage(NamedTuple):
    """A Tune trial's persistent folder.

    Attributes:
        launched: When the experiment was first started.
        restored: Whether the trial has gone on from a checkpoint.
    """

    filesystem: pyarrow.fs.FileSystem
    path: str
    trial_name: str
    launched: str
    restored: bool


def trial_storage(algorithm: Algorithm) -> TrialStorage | None:
    """The persistent folder of the algorithm's trial, or None outside Tune.

    `logdir` is only a working folder, which Tune does not keep.
    """
    storage = algorithm._storage
    return None if storage is None else read_storage(storage, restored=algorithm._restored)


def read_storage(storage: Any, *, restored: bool = False) -> TrialStorage:
    """Reads a trial's `StorageContext`, whose class is internal."""
    return TrialStorage(
        storage.storage_filesystem,
        storage.trial_fs_path,
        str(storage.trial_dir_name),
        storage._timestamp,
        restored,
    )


def iterations_since_restore(algorithm: Algorithm) -> int:
    """The iterations that this Algorithm object has finished. RLlib gives that only in results."""
    return algorithm._iterations_since_restore


def is_inside_train(algorithm: Algorithm) -> bool:
    """Whether this thread is in an evaluation that `train()` started.

    No flag tells that from a manual one, but only it runs on a timer.
    """
    assert algorithm.metrics is not None
    timers = algorithm.metrics.stats.get(TIMERS, {})
    return any(
        name in timers and threading.get_ident() in timers[name]._start_times
        for name in (EVALUATION_ITERATION_TIMER, OFFLINE_EVALUATION_ITERATION_TIMER)
    )


def is_asynchronous(config: AlgorithmConfig) -> bool:
    """Whether the learner never pauses, as in IMPALA and APPO. No public flag says so."""
    return config._dont_auto_sync_env_runner_states


def count_skipped_evaluations(algorithm: Algorithm, skipped: bool) -> int:
    """Updates and returns RLlib's count of evaluations in a row that had no runner.

    RLlib does not count them for a custom function.
    """
    key = "num_consecutive_eval_no_workers_iterations"
    algorithm._counters[key] = algorithm._counters[key] + 1 if skipped else 0
    return int(algorithm._counters[key])


def announce_restored_runners(
    algorithm: Algorithm, group: EnvRunnerGroup, indices: list[int]
) -> None:
    """Calls users' `on_env_runners_recreated`, which the public `restore_env_runners` does not."""
    algorithm._make_on_env_runners_recreated_callbacks(
        config=algorithm.evaluation_config,
        env_runner_group=group,
        restored_env_runner_indices=indices,
    )


def forget_latest_round(metrics: MetricsLogger, key: str) -> None:
    """Clears the values under a key. `evaluate()` would show them again, however old they are."""
    for stats in tree.flatten(metrics.stats.get(key, {})):
        stats.latest_merged = None


def without_logged(learner_state: State, mark: str) -> State:
    """A learner's state without the logged values whose key holds `mark`.

    A learner saves its whole logger, and the layout of that state is not public.
    """
    if COMPONENT_METRICS_LOGGER not in learner_state:
        return learner_state
    logged = learner_state[COMPONENT_METRICS_LOGGER]
    stats = {key: each for key, each in logged["stats"].items() if mark not in key}
    return {**learner_state, COMPONENT_METRICS_LOGGER: {**logged, "stats": stats}}


def remote_runner(group: EnvRunnerGroup, index: int) -> Any:
    """The actor of one runner.

    The group's own calls wait for all, and cannot restart a hung one.
    """
    return group._worker_manager.actors()[index]


def mark_unhealthy(group: EnvRunnerGroup, index: int) -> None:
    """Tells a group that a runner has failed. It notices only failures of its own calls."""
    group._worker_manager.set_actor_state(index, healthy=False)


def has_step_hook(runner: Runner) -> bool:
    """Whether any code of the user's runs at `on_episode_step`."""
    hooks = (getattr(each.on_episode_step, "__func__", None) for each in runner._callbacks)
    return (
        not type(runner)._make_on_episode_callback.__module__.startswith("ray.")
        or bool(runner.config.callbacks_on_episode_step)
        or any(hook is not RLlibCallback.on_episode_step for hook in hooks)
    )


def is_supported_runner(runner: object) -> bool:
    """Whether it has the episode hooks that `patches.gate_episode_hooks` stands before."""
    return hasattr(runner, "_make_on_episode_callback")


def drop_finished_episodes(runner: Runner) -> None:
    """Frees a runner's finished episodes.

    It keeps them until `get_metrics()`, which resets those.
    """
    runner._done_episodes_for_metrics.clear()


def device(runner: Runner) -> str:
    """The device of a runner's modules. `MultiRLModule.add_module` leaves a new one on the CPU."""
    return str(runner._device)


def filter_learns(connector: MeanStdFilter) -> bool:
    """Whether a filter updates its statistics."""
    return connector._update_stats


def is_frozen(config: AlgorithmConfig) -> bool:
    """Whether a config belongs to an algorithm that is built, and so can no longer change."""
    return config._is_frozen


def run_one_evaluation(algorithm: Algorithm) -> Result:
    """Evaluates as part of an iteration, as RLlib does only for an `evaluation_interval`."""
    result: Result = algorithm._run_one_evaluation()
    return result


def set_filter_learns(connector: MeanStdFilter, learns: bool) -> bool:
    """Sets whether a filter updates its statistics, and returns whether it did before.

    RLlib offers the choice only at construction.
    """
    before, connector._update_stats = connector._update_stats, learns
    return before


def known_modules(episode: MultiAgentEpisode) -> dict[Hashable, str]:
    """The module of each agent that has one so far.

    Unlike `module_for`, this never calls the user's mapping function, which may draw lots.
    """
    return dict(episode._agent_to_module_mapping)


def close_writer(writer: OutputWriter) -> None:
    """Closes an output writer's file, which finishes an upload. `OutputWriter` has no `close`."""
    closable = writer.cur_file if isinstance(writer, JsonWriter) else writer
    close = getattr(closable, "close", None)
    if close is not None:
        close()


def registered_env(name: str) -> Callable[..., object] | None:
    """What `tune.register_env` was given. Tune has no public way to ask."""
    registry = ray.tune.registry._global_registry
    found = registry.contains(ray.tune.registry.ENV_CREATOR, name)
    return registry.get(ray.tune.registry.ENV_CREATOR, name) if found else None


def agents_by_row(shared_data: dict[str, Any] | None) -> dict[str, list[tuple[str, Hashable]]]:
    """By module, the episode and agent of each row. RLlib notes that only for its own use."""
    found = (shared_data or {}).get("memorized_map_structure")
    return dict(found) if isinstance(found, dict) else {}  # for a single agent it is a list


@contextlib.contextmanager
def registering(creators: Mapping[str, Callable[..., object]]) -> Iterator[None]:
    """Registers envs by name for a while. Tune has no public way to take a name back."""
    before = {name: registered_env(name) for name in creators}
    for name, creator in creators.items():
        tune.register_env(name, creator)
    try:
        yield
    finally:
        for name, earlier in before.items():
            if earlier is None:
                ray.tune.registry._global_registry.unregister(ray.tune.registry.ENV_CREATOR, name)
            else:
                tune.register_env(name, earlier)


# The attributes that hold a runner's two pipelines, and a learner's.
ENV_TO_MODULE, MODULE_TO_ENV, LEARNER_PIPELINE = (
    "_env_to_module",
    "_module_to_env",
    "_learner_connector",
)


def weights_version(owner: Any) -> int:
    """How many rounds of updates a learner's or a runner's weights have had."""
    return int(owner._weights_seq_no)


def first_learner(group: LearnerGroup) -> Any:
    """The local learner, or the first actor. The group's own calls mark a slow one as dead."""
    manager: Any = None if group.is_local else group._worker_manager
    return group._learner if manager is None else next(iter(manager.actors().values()))


def scheduler_steps(learner: Any) -> list[int]:
    """How far each of torch's schedulers has come. `ExponentialLR` does not go by its count."""
    by_optimizer = [each for module in learner._lr_schedulers.values() for each in module.values()]
    schedulers = [scheduler for own in by_optimizer for scheduler in own]
    return [each.last_epoch for each in schedulers if type(each).__name__ != "ExponentialLR"]


def given_model_config(config: AlgorithmConfig) -> dict[str, Any]:
    """The dict that `.rl_module(model_config=...)` got. The public property adds defaults to it."""
    return config._model_config if isinstance(config._model_config, dict) else {}


def flattens_all(connector: Any) -> bool:
    """Whether a `FlattenObservations` leaves out no key and no agent."""
    return not getattr(connector, "_keys_to_remove", None) and connector._agent_ids is None
