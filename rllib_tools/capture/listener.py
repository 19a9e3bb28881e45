"""The types through which features tell the tap what to play and copy, and get episodes."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.generators import RngState
from rllib_tools.episodes.recording import CaptureSpec

# After this many finished episodes in a row with one, infinity is taken to be usual.
USUAL_AFTER = 3

Source = Literal["train", "evaluation"]


class Step(NamedTuple):
    """One real env step, with the fields of `StepEvent`."""

    observation: Any
    action: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Any
    step: int
    runner: int
    env: int


class Listener:
    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        """Says at each reset what to copy of the episode. None leaves it unwatched."""
        raise NotImplementedError

    def on_step(self, source: Source, step: Step) -> None:
        """Gets each step of a watched episode, if `CaptureSpec.steps` was set."""

    def on_episode(self, source: Source, episode: Episode) -> None:
        """Gets each watched episode at its end. One past the memory cap has no step fields."""

    def collect(self) -> object:
        """After each `sample()`, returns what to send to the Algorithm's process, or None."""
        return None

    def on_notice(self, notice: object) -> None:
        """Receives a notice that the listener's feature has sent from the Algorithm's process."""


class Judge(Protocol):
    """Decides whether one training episode meets the `when` of `RecordIncidents`."""

    def before_drop(self, first_step: int, steps: Episode) -> None:
        """Gets the observations and infos that a long episode is about to lose."""

    def holds(self, episode: Episode) -> bool:
        """Judges the finished episode."""


class InfiniteObservations:
    """Tells whether an infinite observation is a fault, or usual for the env, as with a lidar."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self.has_seen_finite = False  # whether any observation so far was finite throughout
        self.is_usual = False  # whether `USUAL_AFTER` training episodes in a row had infinity
        self._warn = warn
        self._streak = 0

    def note_episode(self, had_one: bool) -> None:
        self._streak = self._streak + 1 if had_one else 0
        if self._streak == USUAL_AFTER:
            self.is_usual = True
            self._warn(
                "infinite observations",
                f"{USUAL_AFTER} episodes in a row had an infinite observation, so RecordIncidents "
                "takes those to be usual for this env. It still keeps episodes with NaN.",
            )


class IncidentListener(Listener):
    """A listener that gets only the episodes in which something went wrong, and at once."""

    spec: CaptureSpec  # it must include the actions
    new_judge: Callable[[], Judge] | None  # for each training episode, if there is a `when`
    infinity: InfiniteObservations
    kept_ids: deque[str | None]  # of the latest incidents that were kept

    def on_incident(self, episode: Episode, is_new: bool) -> bool:
        """Returns whether the incident is kept. One that is not new was counted with another."""
        raise NotImplementedError


@dataclass(frozen=True)
class Assignment:
    """One episode of an evaluation, to be played."""

    index: int
    seed: int | None
    max_steps: int
    # In place of a seed, the state that the env's generators are to have.
    rng_state: RngState | None = field(default=None, compare=False)
    # What the reset is expected to give, if that is known.
    first_observation: object = field(default=None, compare=False)
    first_info: object = field(default=None, compare=False)
