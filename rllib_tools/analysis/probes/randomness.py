"""Finds and seeds the generators that an env may draw from, beside the one of its `reset`."""

import contextlib
import itertools
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from rllib_tools.episodes.codec.fingerprint import fingerprint

GLOBALS = {"the global generator of numpy": np.random, "the global generator of random": random}
_KINDS = (np.random.Generator, np.random.RandomState, random.Random)
_MAX_OBJECTS = 5000
_PLAIN = (int, float, str, bytes, type, np.ndarray, np.generic, types.ModuleType, type(None))


def generators_of(env: object) -> dict[str, Any]:
    """The generators that can be reached from an env, by the attribute that holds each."""
    found: dict[str, Any] = dict(GLOBALS)
    seen = {id(env)}
    waiting: list[tuple[str, Any]] = [("env", env)]
    for name, value in itertools.islice(waiting, _MAX_OBJECTS):
        if isinstance(value, _KINDS):
            found[name] = value
            continue
        parts: Any = getattr(value, "__dict__", {}).items()
        if isinstance(value, dict | list | tuple):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
        for key, part in itertools.islice(parts, 200):
            if id(part) not in seen and not isinstance(part, _PLAIN):
                seen.add(id(part))
                waiting.append((name if key == "env" else f"{name}.{key}", part))
    return found


def pin(env: object, seed: int) -> None:
    """Seeds every generator in reach, so that whatever still varies is state."""
    for name, generator in generators_of(env).items():
        own = int(fingerprint([name, seed])[:7], 16)
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            generator.seed(own)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def states_of(env: object) -> dict[str, str]:
    """A hash of each generator's state."""
    return {name: fingerprint(_state(each)) for name, each in generators_of(env).items()}


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


@contextlib.contextmanager
def globals_kept() -> Iterator[None]:
    """Puts the global generators back, so that one env's draws do not show in another."""
    of_numpy, of_random = _state(np.random), _state(random)
    yield
    np.random.set_state(of_numpy)  # noqa: NPY002
    random.setstate(of_random)
