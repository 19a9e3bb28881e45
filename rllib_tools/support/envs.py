"""Turns what a user names as an env into one that can be built. All commands go through here.

Nothing here registers anything with Ray.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rllib_tools.support import arguments, imports
from rllib_tools.support.env_config import copied

Creator = Callable[..., Any]


@dataclass(frozen=True)
class EnvFactory:
    """A class or function that builds an env, under the name that its episodes are to have.

    RLlib's runners take one as `config.env`. Files in envs/ pickle this class by its path.
    """

    name: str
    creator: Creator | EnvSpec

    def __call__(self, env_config: Mapping[str, object]) -> Any:
        return build(self.creator, env_config)


class _FactoryClass:
    """An `EnvFactory` as a class, since the multi-agent runner of Ray 2.53 calls nothing else."""

    factory: ClassVar[EnvFactory]

    def __new__(cls, env_config: Mapping[str, object]) -> Any:
        return cls.factory(env_config)


def for_multi_agent_runner(env: object) -> object:
    """The env in a form that such a runner can build. `as_given` turns it back."""
    if isinstance(env, EnvFactory):
        return type("FactoryClass", (_FactoryClass,), {"factory": env})
    return env


def as_given(env: object) -> object:
    """A config's env as it was before `for_multi_agent_runner`."""
    return env.factory if isinstance(env, type) and issubclass(env, _FactoryClass) else env


def resolve(env: str | Creator) -> str | EnvFactory:
    """Takes a Gymnasium id, or a class or factory, as itself or as `module:name`."""
    if not isinstance(env, str):
        return env if isinstance(env, EnvFactory) else EnvFactory(name_of(env), env)
    if imports.is_import_path(env):
        return EnvFactory(env, imports.load(env))
    if not may_be_gymnasium_id(env):
        known = arguments.suggestion(env, gymnasium.registry)
        raise ValueError(f"{env!r} is neither a Gymnasium id nor module:name. {known}")
    return env


def may_be_gymnasium_id(name: str) -> bool:
    """Whether Gymnasium knows this id, or may once it has imported the package that it names."""
    if ":" in name or "/" in name:
        return True
    return any(name in (spec.id, spec.name) for spec in gymnasium.registry.values())


def is_gymnasiums_own(env: object) -> bool:
    """Whether this is the id of an env whose code comes with Gymnasium."""
    if not isinstance(env, str) or env not in gymnasium.registry:
        return False
    spec = gymnasium.registry[env]
    return str(spec.entry_point).startswith("gymnasium.envs.") and not spec.additional_wrappers


def name_of(env: object) -> str:
    """The `env_id` that an episode of this env has."""
    env = as_given(env)
    if isinstance(env, str):
        return env
    if isinstance(env, EnvFactory):
        return env.name
    name = f"{env.__module__}:{getattr(env, '__qualname__', type(env).__name__)}"
    return imports.without_locals(name) if isinstance(env, type) else name


def takes_config(creator: Creator) -> bool:
    """Whether a class or factory has an argument for the env's config."""
    return bool(inspect.signature(creator).parameters)


def build(env: str | EnvSpec | Creator, env_config: Mapping[str, Any]) -> Any:
    """Builds one env as RLlib would: an id gets the config as keywords, and a factory whole."""
    env_config = copied(env_config)  # an env may pop a key that the next one needs too
    if isinstance(env, str | EnvSpec):
        return gymnasium.make(env, **env_config)
    kinds = {each.kind for each in inspect.signature(env).parameters.values()}
    if kinds == {inspect.Parameter.VAR_KEYWORD}:  # as PettingZoo's factories have it
        return _wrapped_for_rllib(env(**env_config))
    return _wrapped_for_rllib(env(env_config) if kinds else env())


def _wrapped_for_rllib(env: Any) -> Any:
    """An env of PettingZoo in the wrapper that RLlib needs for it. Any other env as it is."""
    bases = {kind.__name__ for kind in type(env).__mro__ if "pettingzoo" in kind.__module__}
    if not bases & {"AECEnv", "ParallelEnv"}:
        return env
    from ray.rllib.env.wrappers import pettingzoo_env

    is_parallel = "ParallelEnv" in bases
    return (pettingzoo_env.ParallelPettingZooEnv if is_parallel else pettingzoo_env.PettingZooEnv)(
        env
    )


def agents_of(env: Any) -> list[Any] | None:
    """The agents that an env may have, or None if it is no `MultiAgentEnv`. It loads no Ray."""
    inner = getattr(env, "unwrapped", env)
    if not any(kind.__name__ == "MultiAgentEnv" for kind in type(inner).__mro__):
        return None
    return list(inner.possible_agents or inner.agents or inner.action_spaces or inner.action_space)
