"""The policy that an evaluation plays, and the check that a runner can play it faithfully."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import torch
from ray.rllib.connectors.env_to_module import MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_tools.compat import private
from rllib_tools.compat.types import Runner
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.normalisation import Statistics
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.connectors import States
from rllib_tools.runtime.weights import Weights, load_weights

UNMERGED = (
    "With remote runners, RLlib saves only connectors that have a merge_states and no stateless "
    "connector before them. Train with watch(config), whose checkpoints hold them all."
)


@dataclass(frozen=True)
class PolicyState:
    """Everything that determines the policy's action for an observation."""

    weights: Weights
    env_steps: int  # training's count, by which schedules such as DQN's epsilon go
    connectors: States | None = None  # with None, the runner's connectors are left alone
    # The modules that a runner built from the evaluation config lacks.
    added_modules: dict[str, RLModuleSpec] = field(default_factory=dict)
    mapping: Callable[..., str] | None = None  # with None, the runner keeps its policy mapping
    normalisation: Statistics = field(default_factory=dict)

    def load_modules(self, runner: Runner) -> None:
        for name, spec in self.added_modules.items():
            modules = cast(MultiRLModule, runner.module)
            if name not in modules:
                module = spec.build()
                cast(torch.nn.Module, module).to(private.device(runner))
                modules.add_module(name, module)
        if self.mapping is not None:
            runner.config.multi_agent(policy_mapping_fn=self.mapping)
        load_weights(runner, self.weights)
        runner.set_state({NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps})


def lacking_state(runner: Runner, policy: PolicyState) -> str | None:
    """Says why this runner cannot play the policy as training had it, if it cannot."""
    pipelines = connectors.pipelines_of(runner)
    is_trained = policy.env_steps > 0 and runner.config.is_online
    for key, connector in connectors.stateful(pipelines).items():
        state = (policy.connectors or {}).get(key)
        is_filter = isinstance(connector, MeanStdFilter) and private.filter_learns(connector)
        if is_trained and is_filter and state and not connectors.agents_seen(state):
            return f"its MeanStdFilter lacks training's statistics. {UNMERGED}"
    sees_rewards = any(
        isinstance(each, PrevActionsPrevRewards) and each.n_prev_rewards
        for _, each in connectors.every(pipelines)
    )
    if sees_rewards and normalisation.scales_rewards(runner.env):
        return (
            "the policy sees its rewards as NormalizeReward scales them, and a score takes them "
            "unscaled. Scale the rewards by a constant."
        )
    return normalisation.misfit(runner.env, policy.normalisation)


def modules_of(runner: Runner) -> dict[str, RLModule]:
    if isinstance(runner.module, MultiRLModule):
        return dict(runner.module.items())
    return {DEFAULT_MODULE_ID: cast(RLModule, runner.module)}


def seed_action_spaces(runner: Runner, seed: int) -> None:
    """Seeds each module's action space, from which RLlib's `RandomRLModule` draws its actions."""
    first = seed + 1000 * (runner.worker_index or 0)
    for offset, (_, module) in enumerate(sorted(modules_of(runner).items())):
        if module.action_space is not None:
            # A copy, since the env or training's module may draw from the same space.
            module.action_space = copy.deepcopy(module.action_space)
            module.action_space.seed(first + offset)
