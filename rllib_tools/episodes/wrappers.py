"""Walks through the wrappers of an env."""

from collections.abc import Iterator
from typing import Any

from rllib_tools.episodes.generators import inner_envs


def chain(env: Any) -> Iterator[Any]:
    """Yields an env's wrappers from the outside in, and last the env itself."""
    seen = set()
    while hasattr(env, "__dict__") and hasattr(env, "step") and id(env) not in seen:
        seen.add(id(env))
        yield env
        env = vars(env).get("env")


def layers(env: Any) -> Iterator[Any]:
    """Like `chain`, but it goes on into the envs within, such as those of `make_multi_agent`."""
    outer = list(chain(env))
    yield from outer
    for inner in inner_envs(outer[-1]) if outer else ():
        if all(inner is not each for each in outer):
            yield from layers(inner)
