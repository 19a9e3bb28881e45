"""Finds the Gymnasium env that a dataset may name as its own."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium

from rllib_tools.analysis.replay import playback
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.spaces import describe_space


class NoEnvError(Exception):
    """Says why no env can be named."""


@contextlib.contextmanager
def proven_env(episode: Episode) -> Iterator[gymnasium.Env[Any, Any]]:
    """Makes the registered env that an episode names, and raises unless it replays that episode.

    The name alone proves nothing: the run may have wrapped the env, or registered its own under it.
    """
    # A record may not make us import anything, nor open what a text in its config names.
    name, config = episode.env_id or "", episode.env_config or {}
    if ":" in name or name not in gymnasium.registry:
        raise NoEnvError(f"{episode.env_id} is not a registered Gymnasium id")
    if not all(type(value) in (bool, int, float, type(None)) for value in config.values()):
        raise NoEnvError("its env_config holds more than numbers")
    if episode.env_digest not in (None, env_digest(name, config)):
        raise NoEnvError("the run had an env_config, which `fields` did not name")
    try:
        env = gymnasium.make(name, **config)
    except Exception as error:
        raise NoEnvError(f"it cannot be built here: {error!r}") from error
    with contextlib.closing(env):
        own = {"observation": env.observation_space, "action": env.action_space}
        if episode.spaces != {kind: describe_space(space) for kind, space in own.items()}:
            raise NoEnvError(f"{name} has other spaces than the run's env")
        mismatch = playback.compare(playback.recorded_steps(episode), playback.play(episode, env))
        if mismatch.course is not None:
            raise NoEnvError(f"{name} does not replay the first episode")
        yield env
