"""The hooks of `Hooks` that run in the Algorithm's process."""

from typing import Any

from rllib_tools.callbacks import events
from rllib_tools.callbacks.hooking.output import HookOutput
from rllib_tools.capture.listener import Source
from rllib_tools.compat.types import Result
from rllib_tools.runtime.feature import Feature, Report, Stage
from rllib_tools.runtime.run import LiveRun


class AlgorithmHooks(Feature):
    """Calls the hooks that run in the Algorithm's process, and reports what all hooks said."""

    stage = Stage.HOOKS

    def __init__(self, run: LiveRun, hooks: Any) -> None:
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
