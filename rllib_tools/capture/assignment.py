"""How a recorded evaluation tells each sub-env what to play."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Assignment:
    """One episode of an evaluation, to be played."""

    index: int
    seed: int | None
    max_steps: int
