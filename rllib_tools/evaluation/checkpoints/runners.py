"""Builds the runners that play a checkpoint, in this process or on Ray."""

import contextlib
import functools
import logging
import math
import os
from collections.abc import Iterator
from dataclasses import replace

import gymnasium
import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_tools.compat.pickles import OtherPythonError
from rllib_tools.compat.types import Runner
from rllib_tools.evaluation.checkpoints import verifying
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, other_ray
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.policy_state import PolicyState
from rllib_tools.evaluation.pools.batch import EvaluationSpec
from rllib_tools.evaluation.pools.remote_pool import RemotePool
from rllib_tools.evaluation.pools.runner_pool import LocalPool, RunnerPool, build_runner
from rllib_tools.support import envs

# Sub-envs side by side, where that is quicker and changes no action.
_MANY_ENVS = 16


@contextlib.contextmanager
def open_pool(
    checkpoint: Checkpoint,
    config: AlgorithmConfig,
    spec: EvaluationSpec,
    *,
    num_runners: int,
    num_envs: int | None,
) -> Iterator[tuple[RunnerPool, set[str]]]:
    """Yields runners that are shown to play this checkpoint, and the modules that must not act.

    Also with remote runners, a local one comes first: a mistake shows there at once.
    """
    episodes_each = math.ceil(config.evaluation_duration / max(1, num_runners))
    if num_envs is not None:
        config.env_runners(num_envs_per_env_runner=min(num_envs, episodes_each))
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(local_runner(checkpoint, config))
        policy = checkpoint.policy(runner)
        unstored = verifying.verify(checkpoint, runner, policy.connectors or {})
        many = min(_MANY_ENVS, episodes_each)
        gets_more_envs = (
            num_envs is None and many > runner.num_envs and _may_have_more_envs(runner, policy)
        )
        if gets_more_envs:
            config.env_runners(num_envs_per_env_runner=many)

        if num_runners:
            stack.close()
            group = _start_group(config, num_runners)
            stack.callback(group.stop)
            # Another node may have other code.
            check = functools.partial(verifying.weight_problems, weights=policy.weights)
            for problems in group.foreach_env_runner(check, local_env_runner=False):
                verifying.refuse(checkpoint, problems)
            spec = replace(spec, exits_when_hung=bool(config.evaluation_sample_timeout_s))
            yield (
                RemotePool(group, config, group.probe_unhealthy_env_runners, spec, policy),
                unstored,
            )
            return
        if gets_more_envs:
            stack.close()
            runner = stack.enter_context(local_runner(checkpoint, config))
        yield LocalPool(runner, spec, policy), unstored


@contextlib.contextmanager
def local_runner(checkpoint: Checkpoint, config: AlgorithmConfig) -> Iterator[Runner]:
    """A runner in this process, with its env, its connectors, and modules that are still random."""
    try:
        runner = build_runner(config)
    except OtherPythonError:
        raise
    except Exception as error:
        fix = "See --env and --env-config."
        if other_ray(checkpoint.ray_version):
            fix += f" Or the cause is this: {other_ray(checkpoint.ray_version)}"
        raise ValueError(f"Cannot build the env and its runner: {error!r}. {fix}") from error
    try:
        yield runner
    finally:
        runner.stop()


def _may_have_more_envs(runner: Runner, policy: PolicyState) -> bool:
    """Whether more sub-envs than the run had are sure to give the same episodes."""
    # Any other env may be heavy, or a simulator that allows one instance in a process.
    if not envs.is_gymnasiums_own(runner.config.env):
        return False
    # With other actions, the size of a batch would change their last bits.
    action_space = getattr(runner.env, "single_action_space", None)
    is_discrete = isinstance(action_space, gymnasium.spaces.Discrete)
    return is_discrete and not connectors.may_drift(policy.connectors)


def _start_group(config: AlgorithmConfig, size: int) -> EnvRunnerGroup:
    if not ray.is_initialized():
        joins_cluster = os.environ.get("RAY_ADDRESS", "local") != "local"
        ray.init(logging_level=logging.ERROR, include_dashboard=None if joins_cluster else False)
    # Runners that ask for CPUs which are not free would wait for ever.
    cpus = 1 if ray.available_resources().get("CPU", 0) >= size else 0
    config.env_runners(num_env_runners=size, num_cpus_per_env_runner=cpus)
    config.fault_tolerance(restart_failed_env_runners=True)
    return EnvRunnerGroup(config=config, local_env_runner=False)
