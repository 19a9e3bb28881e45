"""A `Checkpoint` with an env and no policy, on which a baseline plays where there is no other."""

import contextlib
from types import SimpleNamespace
from typing import Any

from gymnasium.spaces import Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.compat.patches import Batch
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.support import envs

_MODULE = "baseline"


class _Idle(TorchRLModule):
    """A module with no weights and no outputs."""

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        return {}


class _NoInputs(ConnectorV2):
    """Stands in for RLlib's connectors, which refuse observations such as text."""

    def __call__(self, **kwargs: Any) -> Batch:
        return {_MODULE: {}}


def stand_in(name: str, recipe: Recipe, episode: Episode | None = None) -> Checkpoint:
    """Builds the env once, to see its agents. A normalising wrapper gets the episode's scale."""
    with contextlib.closing(recipe.build(episode or Episode(length=0))) as env:
        is_multi_agent = envs.agents_of(env) is not None
        vector = SimpleNamespace(envs=[env])
        vector.unwrapped = vector
        statistics = normalisation.read_statistics(vector)
    config: Any = PPOConfig()
    config.env = recipe.env if isinstance(recipe.env, str) else envs.EnvFactory(name, recipe.env)
    config.env_config = recipe.env_config
    config.environment(normalize_actions=False, disable_env_checking=True)
    config.env_runners(
        env_to_module_connector=lambda *_, **__: _NoInputs(),
        add_default_connectors_to_env_to_module_pipeline=False,
        add_default_connectors_to_module_to_env_pipeline=False,
        episodes_to_numpy=False,
    )
    config.callbacks_on_environment_created = list(recipe.functions) or None
    if recipe.callbacks:
        config.callbacks_class = list(recipe.callbacks)
    if is_multi_agent:
        unused: Any = Discrete(1)
        config.multi_agent(
            policies={_MODULE: (None, unused, unused, None)},
            policy_mapping_fn=lambda *_, **__: _MODULE,
        )
    config.rl_module(rl_module_spec=RLModuleSpec(_Idle))
    return Checkpoint(
        training_config=config,
        module_spec=MultiRLModuleSpec(rl_module_specs={}),
        normalisation=statistics,
    )
