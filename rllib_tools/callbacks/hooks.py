"""`Hooks`."""

import dataclasses
import difflib
from collections.abc import Iterable
from typing import Any

from rllib_tools import checks
from rllib_tools.callbacks import events
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.hooked_learner import HookedLearner, needs_learner
from rllib_tools.callbacks.outlet import Outlet
from rllib_tools.callbacks.schedule import Report, Stage
from rllib_tools.capture.listener import EVERYTHING, Listener, Source, Step, Wants
from rllib_tools.episodes.episode import Episode


class Hooks(Callback):
    """A base class for your own callbacks. Override the hooks you need, and call `attach`.

    Each process has an instance of its own, so use `event.log` and `event.stop` to get something
    out. docs/hooks.md says where each hook runs.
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
    def _prepare_config(cls, config: Any) -> None:
        mix_into_learner(config, [cls])

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        known = [name for name in dir(Hooks) if name.startswith("on_")]
        for name, value in vars(cls).items():
            near = difflib.get_close_matches(name, known, n=1, cutoff=0.85)
            if callable(value) and near and name not in known and name.startswith("on_"):
                raise TypeError(
                    f"{cls.__name__}.{name} would never be called. {checks.suggestion(name, known)}"
                )

    @classmethod
    def _overrides(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Hooks, hook)

    def _listener(self, runner: Any) -> Listener | None:
        relay = _Relay(self)
        return relay if relay.wants("train", 0) or relay.wants("evaluation", 0) else None

    def _start(self) -> None:
        if needs_learner(self) and not issubclass(
            self._run.algorithm.config.learner_class, HookedLearner
        ):
            raise ValueError(
                f"The update hooks of {type(self).__name__} run in the Learner. Write "
                f"{type(self).__name__}.attach(config), after any .learners(learner_class=...)."
            )
        self._outlets: dict[Source, Outlet] = {"train": Outlet(), "evaluation": Outlet()}
        self._schedule.before_callbacks(lambda result: self._report("train", result))
        self._schedule.after_callbacks(Stage.HOOKS, self._finish_iteration)

    def _receive(self, source: Source, contents: Outlet) -> None:
        self._outlets[source].merge(contents)

    def _end_evaluation(self, result: dict[str, Any]) -> None:
        outlet = self._outlets["evaluation"]
        episodes, outlet.episodes = sorted(outlet.episodes, key=lambda e: e.index or 0), []
        outlet.call(self.on_test_end, events.EvaluationEvent(outlet, episodes, self._run.iteration))
        self._report("evaluation", result)

    def _finish_iteration(self, report: Report) -> None:
        if report.ends_iteration:
            outlet = self._outlets["train"]
            outlet.call(
                self.on_train_step_end,
                events.IterationEvent(outlet, report.result, self._run.iteration),
            )
            self._report("train", report.result)

    def _report(self, source: Source, result: dict[str, Any]) -> None:
        outlet = self._outlets[source]
        if values := outlet.take_values():
            result.setdefault("hooks", {}).update(values)
        for topic, message in outlet.failures.items():
            self._run.warn(f"hook {topic}", message)
        while outlet.reasons:
            self._schedule.stop(outlet.reasons.pop(0))


class _Relay(Listener):
    """Calls the hooks that run on an env runner."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._outlet = Outlet()
        steps, episodes = (
            hooks._overrides("on_train_step"),
            hooks._overrides("on_train_episode_info"),
        )
        test_steps, test_end = hooks._overrides("on_test_step"), hooks._overrides("on_test_end")
        self._gathers = {"train": episodes, "evaluation": test_end}
        self._wants: dict[Source, Wants] = {}
        if steps or episodes:
            self._wants["train"] = dataclasses.replace(
                EVERYTHING if episodes else Wants(), steps=steps
            )
        if test_steps or test_end:
            self._wants["evaluation"] = Wants(steps=test_steps)

    def wants(self, source: Source, env_index: int) -> Wants | None:
        return self._wants.get(source)

    def on_step(self, source: Source, step: Step) -> None:
        hook = self._hooks.on_train_step if source == "train" else self._hooks.on_test_step
        self._outlet.call(hook, events.StepEvent(self._outlet, *step))

    def on_episode(self, source: Source, episode: Episode) -> None:
        outlet = self._outlet
        if not self._gathers[source]:
            return
        if source == "evaluation":
            outlet.episodes.append(episode._summary())
        else:
            event = events.EpisodeEvent(
                outlet, episode, episode.runner or 0, episode.env_index or 0
            )
            outlet.call(self._hooks.on_train_episode_info, event)

    def collect(self) -> Outlet | None:
        outlet, self._outlet = self._outlet, Outlet()
        return outlet or None


def mix_into_learner(config: Any, callbacks: Iterable[Any]) -> None:
    if any(map(needs_learner, callbacks)) and not issubclass(
        base := config.learner_class, HookedLearner
    ):
        config.learners(
            learner_class=type(base)(f"Hooked{base.__name__}", (HookedLearner, base), {})
        )
