"""How a recorded evaluation tells each sub-env what to play."""

from dataclasses import dataclass, field

from rllib_tools.episodes.generators import RngState


@dataclass(frozen=True)
class Assignment:
    """One episode of an evaluation, to be played.

    Attributes:
        rng_state: In place of a seed, the state that the env's generators are to have.
        first_observation, first_info: What the reset is expected to give, if that is known.
    """

    index: int
    seed: int | None
    max_steps: int
    rng_state: RngState | None = field(default=None, compare=False)
    first_observation: object = field(default=None, compare=False)
    first_info: object = field(default=None, compare=False)
