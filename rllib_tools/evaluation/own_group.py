"""Builds the evaluation runner of a run that has none, where it cannot disturb training."""

from typing import Any

import gymnasium
import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils import force_list

from rllib_tools.compat import private
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import envs
from rllib_tools.support.log import logger

_RUNNERS_HOOKS = (
    "on_environment_created",
    "on_episode_created",
    "on_episode_start",
    "on_episode_step",
    "on_episode_end",
    "on_sample_end",
)
_MOST_ENVS = 16
_SECONDS_IN_SILENCE = 30
_SECONDS_TO_START = 120


def build_group(run: LiveRun) -> EnvRunnerGroup | None:
    """A group with one runner. If that cannot be built, it logs why and returns None."""
    config: AlgorithmConfig = run.evaluation_config.copy(copy_frozen=False)
    config.output = None
    try:
        if _runs_no_code_of_the_users(config):
            return _in_this_process(config, run.config.evaluation_config or {})
        return _in_another_process(config, run.config.num_env_runners + 1)
    except Exception as error:
        # The last line of a remote traceback names the cause.
        cause = str(error).strip().rpartition("\n")[2] or repr(error)
        logger.warning(
            "This run is not evaluated, and keeps no best checkpoint, since no second env could be "
            "built for that: %s\nScore its checkpoints afterwards with `rllib-tools evaluate`. Or "
            "if the env may run beside training's, set .evaluation(evaluation_interval=5).",
            cause,
        )
        return None


def _runs_no_code_of_the_users(config: AlgorithmConfig) -> bool:
    """Any other env or callback may have one state for a process, or allow one instance."""
    is_plain = envs.is_gymnasiums_own(config.env) and not private.registered_env(str(config.env))
    functions = (getattr(config, f"callbacks_{hook}", None) for hook in _RUNNERS_HOOKS)
    callbacks = map(_may_act_on_runner, force_list(config.callbacks_class))
    return is_plain and config.env_runner_cls is None and not any(functions) and not any(callbacks)


def _may_act_on_runner(callback: object) -> bool:
    kind = callback if isinstance(callback, type) else type(callback)
    if not issubclass(kind, RLlibCallback):
        return True  # a factory may give anything
    theirs = [
        each for each in kind.__mro__ if not each.__module__.startswith(("rllib_tools.", "ray."))
    ]
    hooks = (*_RUNNERS_HOOKS, "on_test_")
    return any(name.startswith(hooks) for each in theirs for name in vars(each))


def _in_this_process(config: AlgorithmConfig, overrides: Any) -> EnvRunnerGroup:
    # All episodes side by side take the fewest passes through the network.
    is_set = isinstance(overrides, AlgorithmConfig) or "num_envs_per_env_runner" in overrides
    is_sync = config.gym_env_vectorize_mode in ("sync", gymnasium.VectorizeMode.SYNC)
    if config.evaluation_duration_unit == "episodes" and is_sync and not is_set:
        config.env_runners(num_envs_per_env_runner=min(config.evaluation_duration, _MOST_ENVS))
    return EnvRunnerGroup(config=config.env_runners(num_env_runners=0))


def _in_another_process(config: AlgorithmConfig, worker_index: int) -> EnvRunnerGroup:
    """It reserves nothing, so that it fits into any trial's resources."""
    config.env_runners(
        num_env_runners=1,
        num_cpus_per_env_runner=0,
        num_gpus_per_env_runner=0,
        custom_resources_per_env_runner={},
        validate_env_runners_after_construction=False,
    )
    config.fault_tolerance(restart_failed_env_runners=True)
    # An env may choose its port or its folder by this index, so no training runner may have it.
    config.env_config = EnvContext(config.env_config, worker_index, num_workers=worker_index)
    spec = gymnasium.registry.get(config.env) if isinstance(config.env, str) else None
    if spec is not None and spec.entry_point and private.registered_env(spec.id) is None:
        # The other process does not know the ids that the user's script has registered.
        factory: Any = envs.EnvFactory(spec.id, spec)
        config.env = envs.for_multi_agent_runner(factory) if config.is_multi_agent else factory
    # Under Tune, that offset puts the runner into the bundle of the Algorithm's own process.
    group = EnvRunnerGroup(config=config, local_env_runner=False, pg_offset=-1)
    runner = private.remote_runner(group, 1)
    try:
        _wait_for(runner.assert_healthy.remote())
    except BaseException:
        ray.kill(runner)
        raise
    return group


def _wait_for(started: Any) -> None:
    """A simulator may be slow to start, or may wait for ever for a licence that training holds."""
    if not ray.wait([started], timeout=_SECONDS_IN_SILENCE)[0]:
        logger.warning("Waiting up to %d s for the evaluation's env to start.", _SECONDS_TO_START)
        if not ray.wait([started], timeout=_SECONDS_TO_START - _SECONDS_IN_SILENCE)[0]:
            raise TimeoutError(f"it had not started after {_SECONDS_TO_START} s.")
    ray.get(started)
