"""Builds a checkpoint's modules and connectors as `evaluate` does, but without its env."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_tools.compat.checkpoints import specs_of
from rllib_tools.episodes.normalisation import Moments
from rllib_tools.evaluation.checkpoints import runners, verifying
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.policy import connectors
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.support import envs
from rllib_tools.support.arguments import listing
from rllib_tools.support.log import WarnOnce


@dataclass(frozen=True)
class Parts:
    """A policy with its weights and its connectors' state. Spaces are by agent, or under None."""

    checkpoint: Checkpoint
    config: AlgorithmConfig
    module: Any
    pipelines: connectors.Pipelines
    states: connectors.States
    observation_spaces: dict[Any, Any]
    action_spaces: dict[Any, Any]
    unstored: set[str]  # the modules that have no weights in the checkpoint, and must not act


class _Blank(gymnasium.Env[Any, Any]):
    """Has the spaces of training's env, which RLlib needs to build a runner."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space


class _BlankTeam(MultiAgentEnv):
    def __init__(self, observation_space: Any, action_space: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.observation_spaces, self.action_spaces = dict(observation_space), dict(action_space)
        self.agents = self.possible_agents = list(observation_space)


def parts_of(checkpoint: Checkpoint) -> Parts:
    """Raises ValueError for a checkpoint that `evaluate` would refuse."""
    training = checkpoint.training_config
    spec = next(iter(specs_of(checkpoint.module_spec).values()))
    spaces: Any = checkpoint.env_spaces or (
        training.observation_space or spec.observation_space,
        training.action_space or spec.action_space,
    )
    kind = _BlankTeam if training.is_multi_agent else _Blank
    config: Any = checkpoint.config_to_play(envs.EnvFactory("no env", lambda _: kind(*spaces)))
    config.environment(disable_env_checking=True).env_runners(explore=False).debugging(seed=None)
    config.callbacks_class = AlgorithmConfig().callbacks_class
    config.callbacks_on_environment_created = None
    runners.keep_envs_in_process(config)
    # The blank env has no wrapper to give these to.
    bare = dataclasses.replace(checkpoint, normalisation={})
    built = runners.verified_runner(bare, config, most_envs=1, num_envs=1)
    with Generators().in_use(), built as (runner, policy, unstored):
        policy.load_modules(runner)
        connectors.HeldConnectors(runner, policy.connectors, WarnOnce())
        pipelines = connectors.pipelines_of(runner)
    by_agent = (dict(each) if training.is_multi_agent else {None: each} for each in spaces)
    return Parts(
        checkpoint=checkpoint,
        config=config,
        module=runner.module,
        pipelines=pipelines,
        states=policy.connectors or {},
        observation_spaces=next(by_agent),
        action_spaces=next(by_agent),
        unstored=unstored,
    )


def normaliser_of(parts: Parts, fix: str, is_last: bool = False) -> Moments | None:
    """The statistics of training's `NormalizeObservation`, if it was the last to change them."""
    found = [moments for own in parts.checkpoint.normalisation.values() for moments in own]
    if not found:
        return None
    problem = None
    if found[1:] or parts.config.is_multi_agent:
        problem = "its env has several NormalizeObservation wrappers, or several agents."
    elif found[0].get("outside") and not is_last:
        problem = f"in its env, {listing(found[0]['outside'])} follows NormalizeObservation."
    elif not np.isfinite([found[0]["mean"], found[0]["var"]]).all():
        problem, fix = "its NormalizeObservation has NaN in its statistics.", "Give an earlier one."
    verifying.refuse(parts.checkpoint, [f"{problem} {fix}"] if problem else [])
    return found[0]


def scale_of(moments: Moments) -> Any:
    """What `NormalizeObservation` divides by."""
    return np.sqrt(moments["var"] + moments.get("epsilon", 1e-8))
