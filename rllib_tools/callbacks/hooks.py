"""`Hooks`."""

import dataclasses
import difflib
import types
from collections.abc import Iterable

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.callbacks import events
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.hook_output import HookOutput
from rllib_tools.callbacks.hooked_learner import HookedLearner, needs_learner
from rllib_tools.capture.listener import EVERYTHING, CaptureSpec, Listener, Source, Step
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes.episode import Episode, without_steps
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import Run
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

    def _listener(self, runner: Runner) -> Listener | None:
        listener = _RunnerHooks(self)
        return (
            listener
            if listener.capture_spec("train", 0) or listener.capture_spec("evaluation", 0)
            else None
        )

    def _feature(self, run: Run, channel: str) -> Feature:
        if needs_learner(self) and not issubclass(run.config.learner_class, HookedLearner):
            raise ValueError(
                f"The update hooks of {type(self).__name__} run in the Learner. Write "
                f"{type(self).__name__}.attach(config), after any .learners(learner_class=...)."
            )
        return _AlgorithmHooks(run, self)


class _AlgorithmHooks(Feature):
    """Calls the hooks that run in the Algorithm's process, and reports what all hooks said."""

    stage = Stage.HOOKS

    def __init__(self, run: Run, hooks: Hooks) -> None:
        self._run = run
        self._hooks = hooks
        self._outputs: dict[Source, HookOutput] = {
            "train": HookOutput(),
            "evaluation": HookOutput(),
        }

    def receive(self, source: Source, contents: HookOutput) -> None:
        self._outputs[source].merge(contents)

    def add_to_result(self, source: Source, result: Result) -> None:
        output = self._outputs[source]
        if source == "evaluation":
            episodes, output.episodes = sorted(output.episodes, key=lambda e: e.index or 0), []
            event = events.EvaluationEvent(output, episodes, self._run.iteration)
            output.call(self._hooks.on_test_end, event)
        self._report(output, result)

    def react(self, report: Report) -> None:
        if report.ends_iteration:
            output = self._outputs["train"]
            event = events.IterationEvent(output, report.result, self._run.iteration)
            output.call(self._hooks.on_train_step_end, event)
            self._report(output, report.result)

    def _report(self, output: HookOutput, result: Result) -> None:
        if values := output.take_values():
            result.setdefault("hooks", {}).update(values)
        for topic, message in output.failures.items():
            self._run.warn(f"hook {topic}", message)
        while output.reasons:
            self._run.request_stop(output.reasons.pop(0))


class _RunnerHooks(Listener):
    """Calls the hooks that run on an env runner."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._output = HookOutput()
        steps, episodes = (
            hooks._overrides("on_train_step"),
            hooks._overrides("on_train_episode_info"),
        )
        test_steps, test_end = hooks._overrides("on_test_step"), hooks._overrides("on_test_end")
        self._gathers = {"train": episodes, "evaluation": test_end}
        self._spec: dict[Source, CaptureSpec] = {}
        if steps or episodes:
            self._spec["train"] = dataclasses.replace(
                EVERYTHING if episodes else CaptureSpec(), steps=steps
            )
        if test_steps or test_end:
            self._spec["evaluation"] = CaptureSpec(steps=test_steps)

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        return self._spec.get(source)

    def on_step(self, source: Source, step: Step) -> None:
        hook = self._hooks.on_train_step if source == "train" else self._hooks.on_test_step
        self._output.call(hook, events.StepEvent(self._output, *step))

    def on_episode(self, source: Source, episode: Episode) -> None:
        output = self._output
        if not self._gathers[source]:
            return
        if source == "evaluation":
            output.episodes.append(without_steps(episode))
        else:
            event = events.EpisodeEvent(
                output, episode, episode.runner or 0, episode.env_index or 0
            )
            output.call(self._hooks.on_train_episode_info, event)

    def collect(self) -> HookOutput | None:
        output, self._output = self._output, HookOutput()
        return output or None


def mix_into_learner(config: AlgorithmConfig, callbacks: Iterable[object]) -> None:
    base = config.learner_class
    if any(map(needs_learner, callbacks)) and not issubclass(base, HookedLearner):
        hooked = types.new_class(f"Hooked{base.__name__}", (HookedLearner, base))
        config.learners(learner_class=hooked)
