"""Walks through the wrappers of an env."""

from collections.abc import Iterator
from typing import Any

import gymnasium


def chain(env: Any) -> Iterator[Any]:
    """Yields an env's wrappers from the outside in, and last the env itself."""
    seen = set()
    while hasattr(env, "__dict__") and hasattr(env, "step") and id(env) not in seen:
        seen.add(id(env))
        yield env
        env = vars(env).get("env")


def layers(env: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Like `chain`, but it goes on into the envs that a layer holds, as an adapter does."""
    seen = set() if seen is None else seen
    for layer in chain(env):
        if id(layer) in seen:
            return
        seen.add(id(layer))
        yield layer
        for name, value in list(vars(layer).items()):
            for inner in () if name == "env" else _envs_in(value):
                yield from layers(inner, seen)


def _envs_in(value: Any) -> list[Any]:
    items = value.values() if isinstance(value, dict) else value
    if not isinstance(value, dict | list | tuple):
        items = [value]
    is_of_envs = isinstance(next(iter(items), None), gymnasium.Env | gymnasium.vector.VectorEnv)
    return list(items) if is_of_envs else []
