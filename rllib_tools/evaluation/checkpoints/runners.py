"""Builds the runners that play a checkpoint, in this process or on Ray."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import gymnasium
import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_tools.compat.pickles import OtherPythonError
from rllib_tools.compat.types import Runner
from rllib_tools.evaluation.checkpoints import verifying
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, other_ray
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import determinism_restored
from rllib_tools.evaluation.policy.policy_state import PolicyState
from rllib_tools.evaluation.pools.batch import EvaluationSpec
from rllib_tools.evaluation.pools.remote_pool import RemotePool
from rllib_tools.evaluation.pools.runner_pool import LocalPool, RunnerPool, build_runner
from rllib_tools.support import envs
from rllib_tools.support.quiet import start_ray

# Sub-envs side by side, where that is quicker and changes no action.
_MANY_ENVS = 16


@contextlib.contextmanager
def verified_runner(
    checkpoint: Checkpoint, config: AlgorithmConfig, *, most_envs: int, num_envs: int | None = None
) -> Iterator[tuple[Runner, PolicyState, set[str]]]:
    """Yields a runner in this process, its policy, and the modules without stored weights.

    It leaves its number of envs in the config. `num_envs` is the user's choice, and more than
    `most_envs` would have nothing to play.
    """
    if num_envs is not None:
        config.env_runners(num_envs_per_env_runner=min(num_envs, most_envs))
    try:
        with determinism_restored(), contextlib.ExitStack() as stack:
            runner = stack.enter_context(_local_runner(checkpoint, config))
            policy = checkpoint.policy(runner)
            unstored = verifying.verify(checkpoint, runner, policy)
            many = min(_MANY_ENVS, most_envs)
            if num_envs is None and many > runner.num_envs and _may_have_more_envs(runner, policy):
                config.env_runners(num_envs_per_env_runner=many)
                stack.close()
                runner = stack.enter_context(_local_runner(checkpoint, config))
            yield runner, policy, unstored
    except SystemExit as error:  # with a status of 0, a gate would take it for a pass
        raise ValueError(f"The env or a callback called sys.exit({error.code!r}).") from error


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
    with verified_runner(checkpoint, config, most_envs=episodes_each, num_envs=num_envs) as local:
        runner, policy, unstored = local
        if not num_runners:
            yield LocalPool(runner, spec, policy), unstored
            return
    group = _start_group(config, num_runners)
    try:
        # Another node may have other code.
        check = functools.partial(verifying.weight_problems, weights=policy.weights)
        for problems in group.foreach_env_runner(check, local_env_runner=False):
            verifying.refuse(checkpoint, problems)
        spec = replace(spec, exits_when_hung=bool(config.evaluation_sample_timeout_s))
        yield RemotePool(group, config, group.probe_unhealthy_env_runners, spec, policy), unstored
    finally:
        group.stop()


def keep_envs_in_process(config: AlgorithmConfig) -> None:
    """Has each sub-env built by itself in the runner's process, where its generator can be set."""
    config.gym_env_vectorize_mode = "sync"


@contextlib.contextmanager
def _local_runner(checkpoint: Checkpoint, config: AlgorithmConfig) -> Iterator[Runner]:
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
        cast(EnvRunner, runner).stop()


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
    start_ray()
    # Runners that ask for CPUs which are not free would wait for ever.
    cpus = 1 if ray.available_resources().get("CPU", 0) >= size else 0
    config.env_runners(num_env_runners=size, num_cpus_per_env_runner=cpus)
    config.fault_tolerance(restart_failed_env_runners=True)
    return EnvRunnerGroup(config=config, local_env_runner=False)
