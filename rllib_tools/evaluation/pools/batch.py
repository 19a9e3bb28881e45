"""What the Algorithm's process and a runner tell each other about an evaluation."""

import math
import uuid
from dataclasses import dataclass, field
from typing import Literal

from rllib_tools.capture.listener import Assignment
from rllib_tools.capture.messages import Message
from rllib_tools.episodes.episode import STEP_FIELDS, Episode
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.support.policies import Baseline

ResetPart = Literal["observation", "info"]


@dataclass(frozen=True)
class EvaluationSpec:
    """What all runners are told about one evaluation."""

    evaluation_id: str
    fields: frozenset[str]
    write_below: float  # episodes with a lower index are encoded for writing
    compression: str | None
    fresh_envs: bool
    policy_outputs: bool
    keep_env: bool  # whether to send a pickle of each env whose digest is not in `kept_envs`
    seed: int | None  # the first episode's, if all evaluations share it
    kept_envs: frozenset[str] = frozenset()
    exits_when_hung: bool = False  # whether a remote runner ends its process if its env hangs
    baseline: Baseline | None = None  # it acts in the place of the modules

    @classmethod
    def of(cls, options: EvaluationOptions, *, write: bool = True) -> "EvaluationSpec":
        """The spec of a new evaluation. Without `write`, no episode of it is written."""
        write_below: float = 0
        if write:
            write_below = math.inf if options.write_episodes is None else options.write_episodes
        return cls(
            evaluation_id=str(uuid.uuid4()),
            fields=frozenset(STEP_FIELDS if options.fields is None else options.fields),
            write_below=write_below,
            compression=options.compression,
            fresh_envs=options.fresh_envs,
            policy_outputs=options.policy_outputs,
            keep_env=options.keeps_env and write_below > 0,
            seed=options.seed if isinstance(options.seed, int) else None,
        )


@dataclass(frozen=True)
class Played:
    """One finished episode. If it is to be written, `steps` is the end of its line of JSON."""

    summary: Episode
    steps: bytes | None
    env_version: str  # differs once the env has been rebuilt or has another config
    differs_in: ResetPart | None  # the part of its reset that its assignment did not expect


@dataclass
class PlayedEpisodes:
    """The episodes that one call to `play` finished, and all else that the runner sends back."""

    played: list[Played] = field(default_factory=list)
    unstarted: list[Assignment] = field(default_factory=list)  # not begun when a problem came
    messages: list[Message] = field(default_factory=list)
    envs: dict[str, bytes] = field(default_factory=dict)  # pickles to keep, by digest
    problem: str | None = None


@dataclass(frozen=True)
class Ready:
    """A prepared runner's answer: how many episodes to send it at once, at least and at most."""

    num_envs: int
    max_batch: int
    refusal: str | None = None  # why it cannot play the policy as training had it
