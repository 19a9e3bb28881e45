"""The events that are passed to the methods of `Hooks`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from rllib_tools.callbacks.hook_output import HookOutput
from rllib_tools.episodes.episode import Episode


@dataclass(frozen=True)
class Event:
    """The base of all events. Each can log a value and stop the run."""

    _output: HookOutput = field(repr=False)

    def log(
        self, key: str, value: float, reduce: Literal["mean", "sum", "min", "max", "last"] = "mean"
    ) -> None:
        """Logs `hooks/<key>` to the iteration's result, or during an evaluation to its result."""
        self._output.log(key, value, reduce)

    def stop(self, reason: str = "a hook called stop()") -> None:
        """Ends the run at the end of the iteration."""
        self._output.stop(str(reason))


@dataclass(frozen=True)
class StepEvent(Event):
    """One real env step. In a multi-agent env, `observation` through `info` are dicts by agent.

    Attributes:
        observation: What the env returned from this step.
        action: What the env received.
        step: Counts from 1 within the episode.
        runner: The env runner's index; 0 is the local one.
        env: The sub-env's index on that runner.
    """

    observation: Any
    action: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Any
    step: int
    runner: int
    env: int


@dataclass(frozen=True)
class EpisodeEvent(Event):
    """A finished training episode, with the index of its runner and of its sub-env."""

    episode: Episode
    runner: int
    env: int


@dataclass(frozen=True)
class UpdateStartEvent(Event):
    """A gradient step is about to be taken. `batch` holds its tensors by module id."""

    batch: dict[str, Any]


@dataclass(frozen=True)
class UpdateEndEvent(Event):
    """A gradient step was taken. `losses` holds each module's total loss."""

    batch: dict[str, Any]
    losses: dict[str, float]


@dataclass(frozen=True)
class ModuleUpdateEvent(Event):
    """One module's total loss in a gradient step."""

    module_id: str
    loss: float


@dataclass(frozen=True)
class EpochsEndEvent(Event):
    """A round of `num_updates` gradient steps has ended. `losses` is from the last step."""

    losses: dict[str, float]
    num_updates: int


@dataclass(frozen=True)
class EvaluationEvent(Event):
    """An evaluation has ended.

    Its `episodes` have their summary (`episode_return`, `length`, `ending`, ...) and no steps.
    """

    episodes: list[Episode]
    iteration: int


@dataclass(frozen=True)
class IterationEvent(Event):
    """An iteration has ended, with this result."""

    result: dict[str, Any]
    iteration: int
