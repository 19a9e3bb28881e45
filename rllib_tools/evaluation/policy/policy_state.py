"""The one source of what an evaluation plays, for runners of every kind."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import torch
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.normalisation import Statistics
from rllib_tools.evaluation.policy.connectors import States
from rllib_tools.evaluation.policy.training_connectors import training_connectors
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.weights import Weights, learner_weights, load_weights


@dataclass(frozen=True)
class PolicyState:
    """All that decides which action an observation gets.

    Attributes:
        weights: By module.
        env_steps: Training's count, by which schedules such as DQN's epsilon go.
        connectors: None leaves the runner's connectors their own state.
        added_modules: Those that a runner built from the evaluation config lacks.
        mapping: Which module plays which agent. None leaves the runner its own.
        normalisation: The statistics of the env's `NormalizeObservation` wrappers.
    """

    weights: Weights
    env_steps: int
    connectors: States | None = None
    added_modules: dict[str, RLModuleSpec] = field(default_factory=dict)
    mapping: Callable[..., str] | None = None
    normalisation: Statistics = field(default_factory=dict)

    @classmethod
    def of(cls, run: LiveRun, *, with_critic: bool) -> "PolicyState":
        """The policy that training has at this moment."""
        algorithm = run.algorithm
        config = run.config
        weights, env_steps = learner_weights(algorithm, with_critic=with_critic), run.env_steps
        connectors = None
        # A runner that lives for one evaluation has no state of its own to keep.
        if (
            run.evaluation_config.broadcast_env_runner_states
            or algorithm.eval_env_runner_group is None
        ):
            merge_is_due = (
                run.is_inside_train
                and bool(config.evaluation_interval)  # `Schedule` evaluates after the merge
                and not config.evaluation_parallel_to_training
                and not private.is_asynchronous(config)
            )
            connectors = training_connectors(run, merge_is_due=merge_is_due)
        if not config.is_multi_agent:
            return cls(weights, env_steps, connectors)

        # `add_module` and users change the runners, and never `run.evaluation_config`.
        group = algorithm.eval_env_runner_group or algorithm.env_runner_group
        runner = cast(MultiAgentEnvRunner | None, group and group.local_env_runner)
        added = {}
        for name, spec in _module_specs(run, runner).items():
            if name not in run.evaluation_config.policies:
                added[name] = spec
                if runner is not None and name not in weights:  # it was added to the runners alone
                    weights[name] = copy.deepcopy(_modules(runner)[name].get_state())
        return cls(weights, env_steps, connectors, added, _changed_mapping(run, runner))

    def load_modules(self, runner: Runner) -> None:
        """Gives a runner the modules, the mapping, the weights and the step count."""
        for name, spec in self.added_modules.items():
            if name not in _modules(runner):
                module = spec.build()
                cast(torch.nn.Module, module).to(private.device(runner))
                _modules(runner).add_module(name, module)
        if self.mapping is not None:
            runner.config.multi_agent(policy_mapping_fn=self.mapping)
        load_weights(runner, self.weights)
        runner.set_state({NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps})


def _modules(runner: Runner) -> MultiRLModule:
    return cast(MultiRLModule, runner.module)


def _module_specs(run: LiveRun, runner: Runner | None) -> dict[str, RLModuleSpec]:
    if runner is None:
        return dict(getattr(run.config.rl_module_spec, "rl_module_specs", {}))
    return {name: RLModuleSpec.from_module(module) for name, module in _modules(runner).items()}


def _changed_mapping(run: LiveRun, runner: Runner | None) -> Callable[..., str] | None:
    """The mapping, if it is no longer the one with which evaluation runners are built."""
    overrides: dict[str, object] = run.config.evaluation_config or {}
    mapping: Callable[..., str]
    if runner is not None and runner.config.in_evaluation:
        mapping = runner.config.policy_mapping_fn
    elif overrides.get("policy_mapping_fn"):
        return None
    else:
        mapping = (runner or run).config.policy_mapping_fn
    if mapping is run.evaluation_config.policy_mapping_fn:
        return None
    return mapping
