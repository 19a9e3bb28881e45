"""`Hooks`."""

import difflib
import types
from collections.abc import Iterable

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.callbacks import events
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.hooked_learner import HookedLearner, needs_learner
from rllib_tools.callbacks.hooking.on_algorithm import AlgorithmHooks
from rllib_tools.callbacks.hooking.on_runner import RunnerHooks
from rllib_tools.capture.listener import Listener
from rllib_tools.compat.types import Runner
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import checks


class Hooks(Callback):
    """A base class for your own callbacks. Override the hooks you need, and call `attach`.

    Each process has an instance of its own, so use `event.log` and `event.stop` to get something
    out. docs/guides/hooks.md says where each hook runs.
    """

    def on_train_step(self, event: events.StepEvent) -> None:
        """After each env step in training, on the env runner."""

    def on_test_step(self, event: events.StepEvent) -> None:
        """After each env step in evaluation, on the env runner."""

    def on_train_episode_info(self, event: events.EpisodeEvent) -> None:
        """At the end of a training episode, on the env runner."""

    def on_update_start(self, event: events.UpdateStartEvent) -> None:
        """Before each gradient step, on the learner."""

    def on_update_agent_wise(self, event: events.ModuleUpdateEvent) -> None:
        """After each gradient step, once for each module in it, on the learner."""

    def on_update_end(self, event: events.UpdateEndEvent) -> None:
        """After each gradient step, on the learner."""

    def on_train_epochs_end(self, event: events.EpochsEndEvent) -> None:
        """After all epochs and minibatches of one round of updates, on the learner."""

    def on_test_end(self, event: events.EvaluationEvent) -> None:
        """At the end of an evaluation, in the Algorithm's process."""

    def on_train_step_end(self, event: events.IterationEvent) -> None:
        """At the end of an iteration, in the Algorithm's process."""

    @classmethod
    def _prepare_config(cls, config: AlgorithmConfig) -> None:
        mix_into_learner(config, [cls])

    def __init_subclass__(cls, **kwargs: object) -> None:
        """Refuses a method whose name is a slip for that of a hook."""
        super().__init_subclass__(**kwargs)
        known = [name for name in dir(Hooks) if name.startswith("on_")]
        for name, value in vars(cls).items():
            is_unknown_hook = callable(value) and name.startswith("on_") and name not in known
            if is_unknown_hook and difflib.get_close_matches(name, known, n=1, cutoff=0.85):
                raise TypeError(
                    f"{cls.__name__}.{name} would never be called. {checks.suggestion(name, known)}"
                )

    @classmethod
    def _overrides(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Hooks, hook)

    def _listener(self, runner: Runner) -> Listener | None:
        listener = RunnerHooks(self)
        return listener if listener.is_needed else None

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        if needs_learner(self) and not issubclass(run.config.learner_class, HookedLearner):
            raise ValueError(
                f"The update hooks of {type(self).__name__} run in the Learner. Write "
                f"{type(self).__name__}.attach(config), after any .learners(learner_class=...)."
            )
        return AlgorithmHooks(run, self)


def mix_into_learner(config: AlgorithmConfig, callbacks: Iterable[object]) -> None:
    """Adds `HookedLearner` to the config's Learner class, if one of these callbacks needs it."""
    base = config.learner_class
    if any(map(needs_learner, callbacks)) and not issubclass(base, HookedLearner):
        hooked = types.new_class(f"Hooked{base.__name__}", (HookedLearner, base))
        config.learners(learner_class=hooked)
