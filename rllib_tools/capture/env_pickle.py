"""Keeps what it takes to build a runner's env again, for `replay --trust`."""

from typing import Any

import cloudpickle
import gymnasium
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.support import envs

MAX_BYTES = 64 * 2**20


def recipe_of(config: AlgorithmConfig, env_config: object) -> dict[str, Any]:
    env = envs.as_given(config.env)
    if isinstance(env, str):
        env = private.registered_env(env) or gymnasium.registry.get(env) or env
    return {
        "env": env,
        "env_config": env_config,
        "callbacks": [each for each in force_list(config.callbacks_class) if _may_wrap(each)],
        "functions": force_list(config.callbacks_on_environment_created),
    }


def pickle_env(tap: Tap) -> bytes | None:
    """Pickles the recipe of a runner's env. If it cannot, it warns and returns None."""
    recipe = recipe_of(tap.runner.config, tap.env_config)
    try:
        pickled: bytes = cloudpickle.dumps(recipe)
    except Exception as error:
        problem = f"it cannot be pickled: {error!r}"
    else:
        if len(pickled) <= MAX_BYTES:
            return pickled
        problem = f"it takes more than {MAX_BYTES >> 20} MiB"
    tap.listeners.warn(
        "env pickle", f"The env is not kept for `replay --trust`, because {problem}. Use --env."
    )
    return None


def _may_wrap(callback: object) -> bool:
    kind = callback if isinstance(callback, type) else type(callback)
    return getattr(kind, "on_environment_created", None) is not RLlibCallback.on_environment_created
