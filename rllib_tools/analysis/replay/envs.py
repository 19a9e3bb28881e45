"""Rebuilds the env of a recorded episode. Nothing in a record makes us import anything."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rllib_tools.compat import pickles
from rllib_tools.episodes import normalisation
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.output.episode_files import env_file
from rllib_tools.output.folder import Folder
from rllib_tools.output.user_files import check_output
from rllib_tools.support import env_config as env_configs
from rllib_tools.support import envs, imports

Env = gymnasium.Env[Any, Any]
_SAFE_TYPES = (bool, int, float, type(None))


class _EnvConfig(dict[str, Any]):
    """A config with the attributes of RLlib's EnvContext, for which Ray need not be loaded."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


@dataclass(frozen=True)
class Recipe:
    """How to build an env. `callbacks` and `functions` may have an `on_environment_created`."""

    env: str | EnvSpec | Callable[..., Env]
    env_config: dict[str, Any]
    callbacks: Sequence[Callable[[], Any]] = ()
    functions: Sequence[Callable[..., object]] = ()

    def build(self, episode: Episode, **more: object) -> Env:
        """Builds the env of an episode. `more` is added to its config."""
        settings = _EnvConfig(self.env_config, **more)
        settings.worker_index = episode.runner or 0
        try:
            env: Env = envs.build(self.env, settings)
            if self.callbacks or self.functions:
                env = self._as_callbacks_leave_it(env, settings, episode)
            if episode.normalisation:
                normalisation.restore(env, episode.normalisation)
        except (Exception, SystemExit) as error:
            raise ValueError(
                f"Cannot build the env: {error!r}. See --env and --env-config."
            ) from error
        if not all(callable(getattr(env, method, None)) for method in ("reset", "step", "close")):
            raise ValueError(
                f"--env gave a {type(env).__name__}, which is not an env. Name an env's class, or "
                "a function that returns an env."
            )
        return env

    def with_values(self, given: dict[str, Any] | None) -> "Recipe":
        config = env_configs.merged(self.env_config, given or {})
        return dataclasses.replace(self, env_config=config)

    def is_of(self, episode: Episode) -> bool | None:
        """Whether the config is the one that the episode had. None if the record does not say."""
        if episode.env_digest is None:
            return None
        return env_digest(episode.env_id, self.env_config) == episode.env_digest

    def _as_callbacks_leave_it(self, env: Env, settings: _EnvConfig, episode: Episode) -> Env:
        """The env after `on_environment_created`, whose runner here has only what set-up needs."""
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


@dataclass(frozen=True, kw_only=True)
class Options:
    env: str | envs.Creator | None = None
    env_config: dict[str, Any] | None = None
    trust: bool = False
    to_trust: str = "--trust"  # what the user has to type for `trust`, for a message
    # Takes an episode of `evaluate` and `env`, and loads its checkpoint.
    from_checkpoint: Callable[[Episode, str | envs.Creator | None], Recipe] | None = None
    skip_infos: bool = False
    video: str | None = None

    def __post_init__(self) -> None:
        if self.video is not None:
            if not self.video.endswith((".mp4", ".gif")):
                raise ValueError(f"--video must end in .mp4 or .gif, not {self.video!r}.")
            check_output(self.video, "--video")


def own_recipe(episode: Episode, file: EpisodeFile, options: Options) -> tuple[Recipe, str]:
    """Returns how the run built the env, and what to try if that is not the recorded one."""
    given = options.env_config
    run = Folder(file.filesystem, file.run_folder)
    name = env_file(episode.run_id, episode.env_digest)
    kept = run / name if run.path and name and run.exists(name) else None
    from_checkpoint = options.from_checkpoint if episode.checkpoint else None
    if options.trust and kept is not None:
        recipe = _trusted_recipe(kept)
        if options.env is not None:
            recipe = dataclasses.replace(recipe, env=_named_env(options.env))
        return recipe, "" if given is None else "Leave out --env-config."
    if options.trust and from_checkpoint is not None:
        return from_checkpoint(episode, options.env), "Give the --env-config that `evaluate` had."

    fix = "Name the env with --env module:factory, and its config with --env-config."
    if kept is not None or from_checkpoint is not None:
        fix = f"If you trust this run's files, build its own env with: {options.to_trust}"
    elif options.trust:
        fix = f"The run kept no env, as under an output_dir unless `fields` has env_config. {fix}"
    if options.env is None:
        return _recorded_recipe(episode, fix, has_values=given is not None), fix
    return Recipe(_named_env(options.env), episode.env_config or {}), fix


def _trusted_recipe(kept: Folder) -> Recipe:
    """The recipe in a file of envs/. Loading it runs code from the file."""
    imports.search_also(os.getcwd())
    pickled = kept.parent.read(kept.name)
    try:
        return Recipe(**pickles.loads(pickled))
    except Exception as error:
        raise ValueError(
            f"Cannot load the run's env: {error!r}. Run this from the folder that holds the env's "
            "module, or name the env with --env module:factory."
        ) from error


def _named_env(name: str | envs.Creator) -> str | envs.EnvFactory:
    imports.search_also(os.getcwd())
    return envs.resolve(name)


def _recorded_recipe(episode: Episode, fix: str, *, has_values: bool) -> Recipe:
    """What the record alone can safely give.

    `fix` is what to say if that is not enough. With `has_values`, the user gives values for the
    config, so that some may be left out.
    """
    if ":" in (episode.env_id or ":") or episode.env_id not in gymnasium.registry:
        raise ValueError(
            f"The env {episode.env_id!r} is not a registered Gymnasium id, and a record may not "
            f"make us import anything. {fix}"
        )
    recorded = episode.env_config or {}
    # Some registered envs import or open what an argument names.
    numbers = {key: value for key, value in recorded.items() if type(value) in _SAFE_TYPES}
    if len(numbers) < len(recorded) and not has_values:
        raise ValueError(
            f"The recorded env_config holds more than numbers: {recorded!r:.200}. {fix}"
        )
    return Recipe(gymnasium.registry[str(episode.env_id)], numbers)
