"""`Callback.attach(config)`: `config.callbacks(...)` would replace the callbacks already there."""

from collections.abc import Callable
from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from rllib_tools.callbacks.options import is_same_callback

Config = TypeVar("Config", bound=AlgorithmConfig)


class Attach:
    """Like a class method, but an instance attaches itself, with the options that it was given."""

    def __get__(self, instance: object, owner: Any) -> Callable[[Config], Config]:
        callback = owner if instance is None else instance

        def attach(config: Config) -> Config:
            """Adds this callback to those that the config has, and returns the config.

            Call it after `.callbacks(...)` and `.learners(learner_class=...)`, which replace those.
            """
            if not isinstance(config, AlgorithmConfig):
                raise TypeError(
                    f"attach takes an AlgorithmConfig such as PPOConfig(), not {config!r:.60}."
                )
            # Not through `.callbacks()`, which refuses a grid.
            config.callbacks_class = _with(config.callbacks_class, callback)
            owner._prepare_config(config)
            return config

        return attach


def _with(present: object, callback: object) -> Any:
    if isinstance(present, dict) and "grid_search" in present:
        return {"grid_search": [_with(choice, callback) for choice in present["grid_search"]]}
    others = [each for each in force_list(present) if each is not RLlibCallback]
    if any(is_same_callback(each, callback) for each in others):
        return present
    # One alone stays out of a list, for which `config.serialize()` fails.
    return [*others, callback] if others else callback
