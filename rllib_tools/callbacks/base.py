"""The base class of our callbacks."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils import force_list

from rllib_tools.callbacks.options import ConfiguredMeta, build_settings, is_same_callback
from rllib_tools.capture import messages
from rllib_tools.capture.listener import Listener
from rllib_tools.capture.tap import Tap
from rllib_tools.compat.types import Result, Runner
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.lifecycle import Lifecycle
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support.arguments import describe_options
from rllib_tools.support.grids import each_choice

Config = TypeVar("Config", bound=AlgorithmConfig)

# The hooks of RLlib in which we have work. For `on_x`, the method `_on_x` does that work.
_OUR_HOOKS = frozenset(
    {
        "on_environment_created",
        "on_sample_end",
        "on_algorithm_init",
        "on_evaluate_end",
        "on_env_runners_recreated",
    }
)


@dataclass(frozen=True)
class _NoSettings:
    """The settings of a callback without options. Checkpoints may pickle it by this name."""


class Attach:
    """The method `attach`, on a callback's class and on its instances.

    An instance attaches itself, with the options that it was given. `config.callbacks(...)` would
    replace the callbacks that are already there.
    """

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
            add = functools.partial(_with_callback, callback=callback)
            config.callbacks_class = each_choice(add, config.callbacks_class)
            owner._prepare_config(config)
            return config

        return attach


def _with_callback(present: object, callback: object) -> Any:
    """A config's `callbacks_class` with one more callback."""
    others = [each for each in force_list(present) if each is not RLlibCallback]
    if any(is_same_callback(each, callback) for each in others):
        return present
    # One alone stays out of a list, for which `config.serialize()` fails.
    return [*others, callback] if others else callback


class Callback(RLlibCallback, metaclass=ConfiguredMeta):
    """The base of our callbacks.

    It makes a `Listener` on each runner, and a `Feature` in the Algorithm's process.

    A subclass may override `__init__` and any of RLlib's hooks without calling `super()`'s.
    """

    _settings_type: ClassVar[type] = _NoSettings
    _given: dict[str, object] = {}  # noqa: RUF012
    _tap: Tap | None = None
    _channel = ""
    attach = Attach()

    def __init__(self, **options: object) -> None:
        super().__init__()
        if options:
            settings = build_settings(type(self), {**self._given, **options})
            self._given = {name: getattr(settings, name) for name in (*self._given, *options)}

    def __call__(self) -> "Callback":
        """Returns a copy, so that an instance can stand where RLlib wants a class."""
        fresh = object.__new__(type(self))
        fresh.__dict__.update(copy.deepcopy(vars(self)))
        return fresh

    if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

        def __getattribute__(self, name):
            """Puts our work before each of `_OUR_HOOKS`, also where a subclass overrides it."""
            found = super().__getattribute__(name)
            if name not in _OUR_HOOKS:
                return found

            def ours_then_theirs(*args, **kwargs):
                getattr(Callback, f"_{name}")(self, **kwargs)
                return found(*args, **kwargs)

            return ours_then_theirs

    @classmethod
    def _prepare_config(cls, config: AlgorithmConfig) -> None:
        """Does what `attach` must do besides adding the callback."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe_options(self._settings)})"

    @functools.cached_property
    def _settings(self) -> Any:
        return build_settings(type(self), self._given)

    def _listener(self, runner: Runner) -> Listener | None:
        """Returns the listener for this runner's envs, if the callback needs one."""
        return None

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        """Returns this callback's part in the Algorithm's process. What it raises ends the build.

        Args:
            channel: This callback's name among the run's. Checkpoints hold its state under that.
        """
        raise NotImplementedError

    def _on_environment_created(self, *, env_runner: Runner, **kwargs: object) -> None:
        if self._tap is not None:  # the env was rebuilt
            return
        listener = self._listener(env_runner)
        if listener is not None:
            self._tap = Tap.of(env_runner)
            self._tap.listeners.add(self._name, listener)

    def _on_sample_end(self, **kwargs: object) -> None:
        if self._tap is not None:
            self._tap.flush()

    def _on_algorithm_init(self, *, algorithm: Algorithm, **kwargs: object) -> None:
        def join(run: LiveRun) -> None:
            self._channel = messages.free_channel(self._name, run.receivers)
            run.receivers[self._channel] = run.add(self._feature(run, self._channel))

        Lifecycle.of(algorithm).add_callback(self, join)

    def _on_env_runners_recreated(
        self,
        *,
        algorithm: Algorithm,
        env_runner_group: EnvRunnerGroup,
        env_runner_indices: list[int],
        **kwargs: object,
    ) -> None:
        notices = Lifecycle.of(algorithm).run.notices
        notices.repeat(self._channel, env_runner_group, env_runner_indices)

    def _on_evaluate_end(
        self, *, algorithm: Algorithm, evaluation_metrics: Result, **kwargs: object
    ) -> None:
        Lifecycle.of(algorithm).add_to_evaluation(evaluation_metrics)

    @property
    def _name(self) -> str:
        """The name under which messages and state are kept.

        It is the same in every process, whatever `__repr__` a subclass has.
        """
        return f"{type(self).__qualname__}({describe_options(self._settings)})"
