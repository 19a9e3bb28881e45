"""Every private attribute of Ray and gymnasium that we touch.

tests/test_compat.py names each one, so that an upgrade that moves it fails there.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import tree
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.utils.metrics import (
    EVALUATION_ITERATION_TIMER,
    OFFLINE_EVALUATION_ITERATION_TIMER,
    TIMERS,
)

# Takes the hook's name, a sub-env's index and the episodes of all sub-envs.
EpisodeHook = Callable[[str, int, Any], None]

# Algorithm


class TrialStorage(NamedTuple):
    """A Tune trial's persistent folder.

    Attributes:
        launched: When the experiment was first started.
        restored: Whether the trial goes on from a checkpoint.
    """

    filesystem: Any
    path: str
    trial_name: str
    launched: str
    restored: bool


def trial_storage(algorithm: Any) -> TrialStorage | None:
    """None outside Tune."""
    storage = algorithm._storage
    if storage is None:
        return None
    # While the algorithm is being built, the restore is yet to come.
    will_be_restored = algorithm.iteration == 0 and storage.current_checkpoint_index >= 0
    return TrialStorage(
        storage.storage_filesystem,
        storage.trial_fs_path,
        storage.trial_dir_name,
        storage._timestamp,
        will_be_restored or getattr(algorithm, "_restored", False),
    )


def iterations_since_restore(algorithm: Any) -> int:
    """Those that this Algorithm object has finished, which RLlib gives only in results."""
    return int(algorithm._iterations_since_restore)


def is_inside_train(algorithm: Any) -> bool:
    """Whether an evaluation of `train()` is under way. Only that one runs under a timer."""
    timers = algorithm.metrics.stats.get(TIMERS, {})
    return any(
        name in timers and threading.get_ident() in timers[name]._start_times
        for name in (EVALUATION_ITERATION_TIMER, OFFLINE_EVALUATION_ITERATION_TIMER)
    )


def syncs_connectors_itself(config: Any) -> bool:
    """True for IMPALA and APPO, whose training runners must not be kept waiting."""
    return bool(config._dont_auto_sync_env_runner_states)


def count_skipped_evaluations(algorithm: Any, skipped: bool) -> int:
    """Updates and returns RLlib's count of evaluations in a row that had no runner."""
    key = "num_consecutive_eval_no_workers_iterations"
    algorithm._counters[key] = algorithm._counters[key] + 1 if skipped else 0
    return int(algorithm._counters[key])


def announce_restored_evaluation_runners(algorithm: Any, indices: list[int]) -> None:
    algorithm._make_on_env_runners_recreated_callbacks(
        config=algorithm.evaluation_config,
        env_runner_group=algorithm.eval_env_runner_group,
        restored_env_runner_indices=indices,
    )


# MetricsLogger


def forget_latest_round(metrics: Any, key: str) -> None:
    """`evaluate()` shows each key's latest merge, however many rounds ago that was."""
    for stats in tree.flatten(metrics.stats.get(key, {})):
        stats.latest_merged = None


# EnvRunnerGroup


def remote_runner(group: Any, index: int) -> Any:
    return group._worker_manager.actors()[index]


def mark_unhealthy(group: Any, index: int) -> None:
    group._worker_manager.set_actor_state(index, healthy=False)


# EnvRunner


def is_supported_runner(runner: Any) -> bool:
    return hasattr(runner, "_make_on_episode_callback")


def gate_episode_hooks(runner: Any, gate: EpisodeHook) -> EpisodeHook:
    """Has the runner call `gate` in place of its episode hooks, and returns what fires those."""
    fire: EpisodeHook = runner._make_on_episode_callback
    runner._make_on_episode_callback = gate
    return fire


def drop_finished_episodes(runner: Any) -> None:
    """A runner keeps each finished episode until the next `get_metrics()`."""
    runner._done_episodes_for_metrics.clear()


def device(runner: Any) -> Any:
    return runner._device


def set_filter_learns(connector: Any, learns: bool) -> bool:
    """Freezes or thaws a `MeanStdFilter`, and returns whether it learnt before."""
    before, connector._update_stats = connector._update_stats, learns
    return bool(before)


# Learner


class GradientStepMixin:
    """The one method around exactly one gradient step that `torch.compile` leaves alone."""

    def _update(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        self.before_gradient_step(batch)
        result = super()._update(batch, *args, **kwargs)  # type: ignore[misc]
        self.after_gradient_step(batch, losses=result[1])
        return result

    def before_gradient_step(self, batch: Any) -> None:
        raise NotImplementedError

    def after_gradient_step(self, batch: Any, losses: dict[str, Any]) -> None:
        raise NotImplementedError


# MultiAgentEpisode


def known_modules(episode: Any) -> dict[Hashable, str]:
    """Unlike `module_for`, this never calls the user's mapping function, which may draw lots."""
    return dict(episode._agent_to_module_mapping)


# gymnasium


def tolerate_any_info_key(wrapper: Any) -> None:
    """`DictInfoToList` raises on an info key that is not a string. We record such keys."""
    if not isinstance(wrapper, DictInfoToList) or "_convert_info_to_list" in vars(wrapper):
        return
    convert = wrapper._convert_info_to_list

    def tolerant(infos: dict[Any, Any]) -> Any:
        try:
            return convert(infos)
        except AttributeError:
            return convert({key: value for key, value in infos.items() if isinstance(key, str)})

    wrapper._convert_info_to_list = tolerant  # type: ignore[method-assign,assignment]
