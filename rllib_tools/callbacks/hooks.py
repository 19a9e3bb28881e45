"""`Hooks`, and its parts on env runners and in the Algorithm. See also hooked_learner.py."""

import dataclasses
import difflib
import types
from collections import defaultdict
from collections.abc import Iterable

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.callbacks import events
from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.hook_output import HookOutput
from rllib_tools.callbacks.hooked_learner import HookedLearner, needs_learner
from rllib_tools.capture.listener import Listener, Source, Step
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes.episode import Episode, without_steps
from rllib_tools.episodes.recording import EVERYTHING, CaptureSpec
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import LiveRun
from rllib_tools.support import arguments


class Hooks(Callback):
    """A base class for your own callbacks. Override the hooks you need, and call `attach`.

    Each runner and learner has its own instance, so attributes are not shared. Report values with
    `event.log`, and end the run with `event.stop`. docs/guides/hooks.md says where each hook runs.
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
        """Refuses a method whose name looks like a misspelt hook."""
        super().__init_subclass__(**kwargs)
        known = [name for name in dir(Hooks) if name.startswith("on_")]
        for name, value in vars(cls).items():
            is_unknown_hook = callable(value) and name.startswith("on_") and name not in known
            if is_unknown_hook and difflib.get_close_matches(name, known, n=1, cutoff=0.85):
                hint = arguments.suggestion(name, known)
                raise TypeError(f"{cls.__name__}.{name} would never be called. {hint}")

    @classmethod
    def _overrides(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Hooks, hook)

    def _listener(self, runner: Runner) -> Listener | None:
        listener = _RunnerHooks(self)
        return listener if listener.specs else None

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        if needs_learner(self) and not issubclass(run.config.learner_class, HookedLearner):
            raise ValueError(
                f"The update hooks of {type(self).__name__} run in the Learner. Write "
                f"{type(self).__name__}.attach(config), after any .learners(learner_class=...)."
            )
        return _AlgorithmHooks(run, self)


class _RunnerHooks(Listener):
    """Calls the hooks that run on an env runner."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._output = HookOutput()
        train_steps = hooks._overrides("on_train_step")
        train_episodes = hooks._overrides("on_train_episode_info")
        test_steps = hooks._overrides("on_test_step")
        test_end = hooks._overrides("on_test_end")
        self._wants_episodes = {"train": train_episodes, "evaluation": test_end}
        self.specs: dict[Source, CaptureSpec] = {}
        if train_episodes:
            self.specs["train"] = dataclasses.replace(EVERYTHING, steps=train_steps)
        elif train_steps:
            self.specs["train"] = CaptureSpec(steps=True)
        if test_steps or test_end:
            self.specs["evaluation"] = CaptureSpec(steps=test_steps)

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        return self.specs.get(source)

    def on_step(self, source: Source, step: Step) -> None:
        hook = self._hooks.on_train_step if source == "train" else self._hooks.on_test_step
        self._output.call(hook, events.StepEvent(self._output, *step))

    def on_episode(self, source: Source, episode: Episode) -> None:
        output = self._output
        if not self._wants_episodes[source]:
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


class _AlgorithmHooks(Feature):
    """Calls the hooks that run in the Algorithm's process, and reports all hooks' output."""

    stage = Stage.HOOKS

    def __init__(self, run: LiveRun, hooks: Hooks) -> None:
        self._run = run
        self._hooks = hooks
        self._outputs: dict[Source, HookOutput] = defaultdict(HookOutput)

    def receive(self, source: Source, contents: HookOutput) -> None:
        self._outputs[source].merge(contents)

    def add_to_result(self, source: Source, result: Result) -> None:
        output = self._outputs[source]
        if source == "evaluation":
            episodes = sorted(output.episodes, key=lambda episode: episode.index or 0)
            output.episodes = []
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
        values = output.take_values()
        if values:
            result.setdefault("hooks", {}).update(values)
        for topic, message in output.failures.items():
            self._run.warn(f"hook {topic}", message)
        while output.reasons:
            self._run.request_stop(output.reasons.pop(0))


def mix_into_learner(config: AlgorithmConfig, callbacks: Iterable[object]) -> None:
    """Adds `HookedLearner` to the config's Learner class, if one of these callbacks needs it."""
    base = config.learner_class
    if any(map(needs_learner, callbacks)) and not issubclass(base, HookedLearner):
        hooked = types.new_class(f"Hooked{base.__name__}", (HookedLearner, base))
        config.learners(learner_class=hooked)
