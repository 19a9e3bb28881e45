"""Rebuilds the env on which `evaluate` played an episode, from the checkpoint that it names."""

import contextlib
import functools
import os
from typing import Any

from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints import variations
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.evaluation.checkpoints.loading import load_checkpoint
from rllib_tools.support import env_config, envs, imports


def recipe_from_checkpoint(episode: Episode, env: str | envs.Creator | None) -> Recipe:
    """How the episode's env was built, but for `--env-config`. It runs code from the checkpoint.

    Args:
        env: Replaces the env that the record names.
    """
    imports.search_also(os.getcwd())
    checkpoint = _load(str(episode.checkpoint))
    if env is None and episode.env_id != envs.name_of(checkpoint.evaluation_config().env or ""):
        env = episode.env_id  # `evaluate` was given --env
    config = checkpoint.config_to_play(env)
    return Recipe(**recipe_of(config, env_config_of(episode, checkpoint)))


def env_config_of(episode: Episode, checkpoint: Checkpoint) -> dict[str, Any]:
    """The env's config in an episode, as far as the record and a checkpoint can tell it."""
    evaluations = dict(checkpoint.evaluation_config().env_config)
    trainings = dict(checkpoint.training_config.env_config)
    varied = trainings if episode.source == "train" else evaluations
    for path, value in variations.values_in(episode.label or "").items():
        with contextlib.suppress(ValueError):  # the label may be the user's own
            varied = env_config.with_value(varied, path, value)
    for candidate in (varied, evaluations, trainings):
        if env_digest(episode.env_id, candidate) == episode.env_digest:
            return candidate
    return varied if episode.env_config is None else episode.env_config


@functools.lru_cache(maxsize=1)
def _load(path: str) -> Checkpoint:
    try:
        return load_checkpoint(find_checkpoint(path))
    except ValueError as error:
        raise ValueError(
            f"The env is in the checkpoint that was played. {error} Or name the env with --env "
            "module:factory and --env-config, and leave out --trust."
        ) from error
