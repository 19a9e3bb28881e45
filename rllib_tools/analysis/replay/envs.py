"""Rebuilds the env of a recorded episode. Nothing in a record makes us import anything."""

import copy
import inspect
import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.output.episode_files import env_file
from rllib_tools.output.folder import Folder
from rllib_tools.support import imports

Env = gymnasium.Env[Any, Any]


class _EnvConfig(dict[str, Any]):
    """Has the attributes of RLlib's EnvContext, without loading Ray."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


@dataclass(frozen=True)
class Recipe:
    """How to build an env.

    Attributes:
        env: A Gymnasium id or spec, or a class or factory.
        callbacks, functions: Those of the run that may have an `on_environment_created`.
    """

    env: str | EnvSpec | Callable[..., Env]
    env_config: dict[str, Any]
    callbacks: Sequence[Callable[[], Any]] = ()
    functions: Sequence[Callable[..., object]] = ()

    def build(self, episode: Episode, **more: object) -> Env:
        settings = _EnvConfig(copy.copy(self.env_config), **more)
        settings.worker_index = episode.runner or 0
        try:
            if isinstance(self.env, str | EnvSpec):
                env = gymnasium.make(self.env, **settings)
            else:
                env = self.env(settings) if inspect.signature(self.env).parameters else self.env()
            if self.callbacks or self.functions:
                env = self._as_callbacks_leave_it(env, settings, episode)
        except Exception as error:
            raise ValueError(
                f"Cannot build the env: {error!r}. See --env and --env-config."
            ) from error
        if not all(callable(getattr(env, method, None)) for method in ("reset", "step", "close")):
            raise ValueError(
                f"--env gave a {type(env).__name__}, which is not an env. Name an env's class, or "
                "a function that returns an env."
            )
        return env

    def is_of(self, episode: Episode) -> bool | None:
        """Whether the config is the one that the episode had. None if the record does not say."""
        if episode.env_digest is None:
            return None
        return env_digest(episode.env_id, self.env_config) == episode.env_digest

    def _as_callbacks_leave_it(self, env: Env, settings: _EnvConfig, episode: Episode) -> Env:
        """There is no runner here, so they get one with only what an env's set-up needs."""
        vector: Any = SimpleNamespace(envs=[env], num_envs=1)
        if episode.agents is not None:
            vector.unwrapped = vector
        else:
            vector = gymnasium.vector.SyncVectorEnv([lambda: env])
        config = SimpleNamespace(env_config=settings, in_evaluation=episode.source != "train")
        runner = SimpleNamespace(
            config=config, env=vector, num_envs=1, worker_index=settings.worker_index
        )
        given = {
            "env_runner": runner,
            "metrics_logger": None,
            "env": vector,
            "env_context": settings,
        }
        for callback in (make() for make in self.callbacks):
            # By way of its class, so that a callback of ours starts no tap.
            type(callback).on_environment_created(callback, **given)
        for function in self.functions:
            function(**given)
        vector.closed = True  # or it would close the env when it is collected
        wrapped: Env = vector.envs[0]
        return wrapped


def kept_env(episode: Episode, file: EpisodeFile) -> Folder | None:
    """The file in which the run has kept this episode's env, if there is one."""
    run = Folder(file.filesystem, file.run_folder)
    name = env_file(episode.run_id, episode.env_digest)
    return run / name if run.path and name and run.exists(name) else None


def trusted_recipe(kept: Folder) -> Recipe:
    """Runs code from the file."""
    imports.search_also(os.getcwd())
    with kept.filesystem.open_input_file(kept.path) as file:
        pickled = file.read()
    try:
        return Recipe(**pickle.loads(pickled))
    except Exception as error:
        raise ValueError(
            f"Cannot load the run's env: {error!r}. Run this from the folder that holds the env's "
            "module, or name the env with --env module:factory."
        ) from error


def named_recipe(name: str, env_config: dict[str, Any]) -> Recipe:
    """Takes a Gymnasium id, or a class or factory as module:name, that the user has typed."""
    imports.search_also(os.getcwd())
    return Recipe(imports.load(name) if imports.is_import_path(name) else name, env_config)


def recorded_recipe(episode: Episode, env_config: dict[str, Any] | None, fix: str) -> Recipe:
    """What the record alone can safely give.

    Args:
        env_config: The user's, in place of the recorded one.
        fix: What to say if that is not enough.
    """
    if ":" in (episode.env_id or ":") or episode.env_id not in gymnasium.registry:
        raise ValueError(
            f"The env {episode.env_id!r} is not a registered Gymnasium id, and a record may not "
            f"make us import anything. {fix}"
        )
    recorded = episode.env_config or {}
    # Some registered envs import or open what an argument names.
    plain = all(type(value) in (bool, int, float, type(None)) for value in recorded.values())
    if env_config is None and not plain:
        raise ValueError(
            f"The recorded env_config holds more than numbers: {recorded!r:.200}. {fix}"
        )
    return Recipe(
        gymnasium.registry[str(episode.env_id)], recorded if env_config is None else env_config
    )
