"""Rebuilds the env on which `evaluate` played an episode, from the checkpoint that it names."""

import contextlib
import functools
import numbers
import os
from typing import Any

import tree

from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.episodes.codec.fingerprint import env_digest, fingerprint
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints import variations
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, load_checkpoint
from rllib_tools.evaluation.checkpoints.finding import find_checkpoint
from rllib_tools.support import env_config, envs, imports


def recipe_from_checkpoint(episode: Episode, env: str | envs.Creator | None) -> Recipe:
    """How the episode's env was built, but for `--env-config`. It runs code from the checkpoint.

    `env` replaces the env that the record names.
    """
    imports.search_also(os.getcwd())
    checkpoint = _load(str(episode.checkpoint))
    if env is None and episode.env_id != envs.name_of(checkpoint.evaluation_config().env or ""):
        env = episode.env_id  # `evaluate` was given --env
    config = checkpoint.config_to_play(env)
    return Recipe(**recipe_of(config, likely_env_config(episode, checkpoint, trust=True)))


def likely_env_config(episode: Episode, checkpoint: Checkpoint, *, trust: bool) -> dict[str, Any]:
    """The env's config in an episode, as far as the record and a checkpoint can tell it.

    With `trust` it also takes text from the record. An env may import or open what that names.
    """
    evaluations = dict(checkpoint.evaluation_config().env_config)
    trainings = dict(checkpoint.training_config.env_config)
    own = trainings if episode.source == "train" else evaluations
    varied = own
    for path, value in variations.varied_in(episode).items():
        with contextlib.suppress(ValueError):  # an old label may only look like such values
            varied = env_config.with_value(varied, path, value)
    from_record = [
        each
        for each in (episode.env_config, varied)
        if each is not None and (trust or _texts(each) <= _texts(evaluations) | _texts(trainings))
    ]
    candidates = [*from_record, own, evaluations, trainings]
    fitting = (c for c in candidates if env_digest(episode.env_id, c) == episode.env_digest)
    return next(fitting, candidates[0])


def recorded_env_config(episode: Episode, checkpoint: Checkpoint) -> dict[str, Any]:
    """The config with which the checkpoint's env is the episode's. Raises ValueError if none is.

    A setting may show only after the recorded steps, so no replay can stand in for this.
    """
    values = likely_env_config(episode, checkpoint, trust=False)
    env_id = envs.name_of(checkpoint.evaluation_config().env or "")
    if episode.env_id and imports.without_locals(episode.env_id) == env_id:
        env_id = episode.env_id  # 0.2.0 wrote the longer name
    if episode.env_digest in (None, env_digest(env_id, values)):
        return values
    difference, flag = "with an env_config that the checkpoint does not have", "--env-config"
    if episode.env_id != env_id:
        difference, flag = f"on the env {episode.env_id}, and the checkpoint has {env_id}", "--env"
    raise ValueError(
        f"Episode {episode.episode_id} was played {difference}. Give the episode's with {flag}. If "
        "the difference does not matter, give --env-config '{}' to play the checkpoint's own."
    )


def _texts(config: dict[str, Any]) -> set[tuple[str, str]]:
    """The values of a config that hold more than numbers, with their paths."""
    return {
        (path, fingerprint(value))
        for path, value in env_config.leaves(config)
        if not all(isinstance(leaf, numbers.Number | None) for leaf in tree.flatten(value))
    }


@functools.lru_cache(maxsize=1)
def _load(path: str) -> Checkpoint:
    try:
        return load_checkpoint(find_checkpoint(path))
    except ValueError as error:
        raise ValueError(
            f"The env is in the checkpoint that was played. {error} Or name the env with --env "
            "module:factory and --env-config, and leave out --trust."
        ) from error
