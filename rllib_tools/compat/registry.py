"""Lends names to envs in Tune's registry, which has no public way to take one back."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from ray import tune
from ray.tune import registry

from rllib_tools.compat import private


@contextlib.contextmanager
def registering(creators: Mapping[str, Callable[..., object]]) -> Iterator[None]:
    """Registers envs by name, and leaves the registry as it was found."""
    before = {name: private.registered_env(name) for name in creators}
    for name, creator in creators.items():
        tune.register_env(name, creator)
    try:
        yield
    finally:
        for name, earlier in before.items():
            if earlier is None:
                registry._global_registry.unregister(registry.ENV_CREATOR, name)
            else:
                tune.register_env(name, earlier)
