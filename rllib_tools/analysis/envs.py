"""Rebuilds the env of a recorded episode. Nothing in a record makes us import anything."""

import inspect
import os
from typing import Any

import gymnasium

from rllib_tools.episodes.episode import Episode
from rllib_tools.support import imports

Env = gymnasium.Env[Any, Any]


class _EnvConfig(dict[str, Any]):
    """Has the attributes of RLlib's EnvContext, without loading Ray."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


def build_env(
    episode: Episode, named: str | None, config: dict[str, Any] | None, render: bool
) -> Env:
    """Args:
    named: The user's choice: a Gymnasium id, or a class or factory as module:name.
    config: The user's env_config, in place of the recorded one.
    """
    recorded = episode.env_config or {}
    settings = _EnvConfig(recorded if config is None else config)
    settings.worker_index = episode.runner or 0
    if render:
        settings["render_mode"] = "rgb_array"
    if named is None:
        if ":" in (episode.env_id or ":") or episode.env_id not in gymnasium.registry:
            raise ValueError(
                f"The env {episode.env_id!r} is not a registered Gymnasium id, and a record may "
                "not make us import anything. Name it yourself, with --env module:factory."
            )
        # Some registered envs import or open what an argument names.
        if config is None and not all(
            type(v) in (bool, int, float, type(None)) for v in recorded.values()
        ):
            raise ValueError(
                f"The recorded env_config holds more than numbers: {recorded!r:.200}. If you trust "
                f"it, add --env {episode.env_id}."
            )
    imports.search_also(os.getcwd())
    env: Env
    try:
        if named is None or not imports.is_import_path(named):
            env = gymnasium.make(named or gymnasium.registry[str(episode.env_id)], **settings)
        else:
            factory = imports.load(named)
            env = factory(settings) if inspect.signature(factory).parameters else factory()
    except Exception as error:
        raise ValueError(f"Cannot build the env: {error!r}. See --env and --env-config.") from error
    if not all(callable(getattr(env, method, None)) for method in ("reset", "step", "close")):
        raise ValueError(
            f"--env {named} gave a {type(env).__name__}, which is not an env. Name an env's class, "
            "or a function that returns an env."
        )
    return env
