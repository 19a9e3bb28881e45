"""Rebuilds the env on which `evaluate` played an episode, from the checkpoint that it names."""

import dataclasses
import functools
import os

from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints import variations
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.checkpoints.loading import load_checkpoint
from rllib_tools.support import env_config, envs, imports


def recipe_from_checkpoint(episode: Episode, env: str | None) -> Recipe:
    """How the episode's env was built, but for `--env-config`. It runs code from the checkpoint.

    Args:
        env: Replaces the env that the record names.
    """
    imports.search_also(os.getcwd())
    checkpoint = _load(str(episode.checkpoint))
    if env is None and episode.env_id != envs.name_of(checkpoint.evaluation_config().env or ""):
        env = episode.env_id  # `evaluate` was given --env
    config = checkpoint.config_to_play(env)
    recipe = Recipe(**recipe_of(config, dict(config.env_config)))
    if recipe.is_of(episode):
        return recipe
    varied = recipe.env_config
    for path, value in variations.values_in(episode.label or "").items():
        varied = env_config.with_value(varied, path, value)
    return dataclasses.replace(recipe, env_config=varied)


@functools.lru_cache(maxsize=1)
def _load(path: str) -> Checkpoint:
    try:
        return load_checkpoint(find_checkpoint(path))
    except ValueError as error:
        raise ValueError(
            f"The env is in the checkpoint that was played. {error} Or name the env with --env "
            "module:factory and --env-config, and leave out --trust."
        ) from error
