"""The one source of what an evaluation plays, for runners of every kind."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME, WEIGHTS_SEQ_NO

from rllib_tools import compat
from rllib_tools.evaluation.connectors import States
from rllib_tools.evaluation.training_connectors import training_connectors

if TYPE_CHECKING:
    from ray.rllib.algorithms.algorithm import Algorithm
    from ray.rllib.env.env_runner import EnvRunner

    from rllib_tools.run import Run

Weights = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class PolicyState:
    """All that decides which action an observation gets.

    Attributes:
        weights: By module.
        env_steps: Training's count, by which schedules such as DQN's epsilon go.
        connectors: None leaves the runner's connectors their own state.
        added_modules: Those that a runner built from the evaluation config lacks.
        mapping: Which module plays which agent. None leaves the runner its own.
    """

    weights: Weights
    env_steps: int
    connectors: States | None = None
    added_modules: dict[str, RLModuleSpec] = field(default_factory=dict)
    mapping: Callable[..., str] | None = None

    @classmethod
    def of(cls, run: Run) -> PolicyState:
        """What training has at this moment."""
        algorithm = run.algorithm
        config = algorithm.config
        weights, env_steps = learner_weights(algorithm), run.env_steps
        connectors = None
        # A runner that lives for one evaluation has no state of its own to keep.
        if (
            algorithm.evaluation_config.broadcast_env_runner_states
            or algorithm.eval_env_runner_group is None
        ):
            merge_is_due = (
                compat.is_inside_train(algorithm)
                and not config.evaluation_parallel_to_training
                and not compat.syncs_connectors_itself(config)
            )
            connectors = training_connectors(algorithm, run.warn, merge_is_due=merge_is_due)
        if not config.is_multi_agent:
            return cls(weights, env_steps, connectors)

        # `add_module` and users change the runners, and never `algorithm.evaluation_config`.
        group = algorithm.eval_env_runner_group or algorithm.env_runner_group
        runner = group and group.local_env_runner
        added = {}
        for name, spec in _module_specs(algorithm, runner).items():
            if name not in algorithm.evaluation_config.policies:
                added[name] = spec
                if name not in weights:  # it was added to the runners alone
                    weights[name] = copy.deepcopy(runner.module[name].get_state())
        return cls(weights, env_steps, connectors, added, _changed_mapping(algorithm, runner))

    def load_modules(self, runner: EnvRunner) -> None:
        for name, spec in self.added_modules.items():
            if name not in runner.module:
                runner.module.add_module(name, spec.build().to(compat.device(runner)))
        if self.mapping is not None:
            runner.config.multi_agent(policy_mapping_fn=self.mapping)
        load_weights(runner, self.weights)
        runner.set_state({NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps})


def learner_weights(algorithm: Algorithm) -> Weights:
    component = f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}"
    state = algorithm.learner_group.get_state(components=component, inference_only=True)
    # A local learner's arrays share their memory with the tensors that it trains.
    weights: Weights = copy.deepcopy(state[COMPONENT_LEARNER][COMPONENT_RL_MODULE])
    return weights


def load_weights(runner: EnvRunner, weights: Weights) -> None:
    # A runner ignores weights that are older than its own, unless their version is 0.
    runner.set_state({COMPONENT_RL_MODULE: weights, WEIGHTS_SEQ_NO: 0})


def resend_weights(algorithm: Algorithm) -> None:
    """After a restore to an older checkpoint, RLlib's own loop would play the newer weights."""
    if algorithm.eval_env_runner_group is not None:
        algorithm.eval_env_runner_group.foreach_env_runner(
            functools.partial(load_weights, weights=learner_weights(algorithm)),
            timeout_seconds=algorithm.config.evaluation_sample_timeout_s,
        )


def _module_specs(algorithm: Algorithm, runner: EnvRunner | None) -> dict[str, RLModuleSpec]:
    if runner is None:
        return dict(getattr(algorithm.config.rl_module_spec, "rl_module_specs", {}))
    return {name: RLModuleSpec.from_module(module) for name, module in runner.module.items()}


def _changed_mapping(algorithm: Algorithm, runner: EnvRunner | None) -> Callable[..., str] | None:
    """The mapping, if it is no longer the one with which evaluation runners are built."""
    mapping: Callable[..., str]
    if runner is not None and runner.config.in_evaluation:
        mapping = runner.config.policy_mapping_fn
    elif (algorithm.config.evaluation_config or {}).get("policy_mapping_fn"):
        return None
    else:
        mapping = (runner or algorithm).config.policy_mapping_fn
    return None if mapping is algorithm.evaluation_config.policy_mapping_fn else mapping
