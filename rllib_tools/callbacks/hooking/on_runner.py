"""The hooks of `Hooks` that run on an env runner."""

import dataclasses
from typing import Any

from rllib_tools.callbacks import events
from rllib_tools.callbacks.hooking.output import HookOutput
from rllib_tools.capture.listener import EVERYTHING, CaptureSpec, Listener, Source, Step
from rllib_tools.episodes.episode import Episode, without_steps


class RunnerHooks(Listener):
    """Calls the hooks that run on an env runner."""

    def __init__(self, hooks: Any) -> None:
        self._hooks = hooks
        self._output = HookOutput()
        train_steps = hooks._overrides("on_train_step")
        train_episodes = hooks._overrides("on_train_episode_info")
        test_steps = hooks._overrides("on_test_step")
        test_end = hooks._overrides("on_test_end")
        self._wants_episodes = {"train": train_episodes, "evaluation": test_end}
        self._spec: dict[Source, CaptureSpec] = {}
        if train_episodes:
            self._spec["train"] = dataclasses.replace(EVERYTHING, steps=train_steps)
        elif train_steps:
            self._spec["train"] = CaptureSpec(steps=True)
        if test_steps or test_end:
            self._spec["evaluation"] = CaptureSpec(steps=test_steps)

    @property
    def is_needed(self) -> bool:
        """Whether the user has overridden any hook that needs the runner's steps or episodes."""
        return bool(self._spec)

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        return self._spec.get(source)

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
