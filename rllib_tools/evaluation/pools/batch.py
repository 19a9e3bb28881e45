"""What the Algorithm's process and a runner tell each other about an evaluation."""

import math
import uuid
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from rllib_tools.capture.listener import Assignment
from rllib_tools.capture.messages import Message
from rllib_tools.episodes.episode import STEP_FIELDS, Episode
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.support.log import WarnOnce

_CAUSES = (
    "Likely the env keeps state between episodes, a wrapper keeps running statistics, or the env "
    "draws on something other than the seed. For the first two, RecordEvaluation(fresh_envs=True) "
    "gives each episode a newly built env."
)
_CAUSE_ON_A_NEW_ENV = (
    "Its env was newly built, so it draws on something other than the seed: a global generator, "
    "the clock, or state that all its instances share."
)

ResetPart = Literal["observation", "info"]


@dataclass(frozen=True)
class Start:
    """How one episode began.

    Attributes:
        env_version: Differs once the env has been rebuilt or has another config.
        observation: A fingerprint of the first observation.
        modules: The module behind each agent.
    """

    env_version: str
    observation: str
    modules: Mapping[Hashable, str]


def compare_starts(
    before: Mapping[int, Start], now: Mapping[int, Start], warn: WarnOnce, *, fresh_envs: bool
) -> None:
    """Warns if a seed starts otherwise than it did. Both map seeds to their starts."""
    for seed in sorted(before.keys() & now.keys()):
        old, new = before[seed], now[seed]
        if old.env_version != new.env_version:
            continue
        if old.observation != new.observation:
            cause = _CAUSE_ON_A_NEW_ENV if fresh_envs else _CAUSES
            warn(
                "another start",
                f"Seed {seed} gave another first observation than in the last evaluation, so "
                f"evaluations do not meet the same starts. {cause}",
            )
        for agent, module in new.modules.items():
            if old.modules.get(agent, module) != module:
                warn(
                    "other modules",
                    f"With seed {seed}, agent {agent!r} is played by {module!r}, and was by "
                    f"{old.modules[agent]!r} in the last evaluation, so the two are of other "
                    "matches. Likely policy_mapping_fn draws lots, goes by the episode's id, or "
                    "was replaced for self-play. To keep the matches, give evaluation_config a "
                    "policy_mapping_fn of its own.",
                )


@dataclass(frozen=True)
class EvaluationSpec:
    """What all runners are told about one evaluation.

    Attributes:
        write_below: Episodes with a lower index than this are encoded for writing.
        keep_env: Whether to send a pickle of each env whose digest is not in `kept_envs`.
        seed: The first episode's, if all evaluations share it.
        exits_when_hung: Whether a remote runner ends its own process when its env hangs.
    """

    evaluation_id: str
    fields: frozenset[str]
    write_below: float
    compression: str | None
    fresh_envs: bool
    policy_outputs: bool
    keep_env: bool
    seed: int | None
    kept_envs: frozenset[str] = frozenset()
    exits_when_hung: bool = False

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
    """One finished episode. If it is to be written, `steps` is the end of its line of JSON.

    Attributes:
        differs_in: What of its reset was not as its assignment expected, if anything.
    """

    summary: Episode
    steps: bytes | None
    start: Start
    differs_in: ResetPart | None


@dataclass
class PlayedEpisodes:
    """The episodes that one call to `play` finished, and all else that the runner sends back.

    Attributes:
        unstarted: Those that no sub-env had begun when a problem ended the call.
        envs: Pickles of the envs that are to be kept, by digest.
    """

    played: list[Played] = field(default_factory=list)
    unstarted: list[Assignment] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    envs: dict[str, bytes] = field(default_factory=dict)
    problem: str | None = None


@dataclass(frozen=True)
class Ready:
    """A prepared runner's answer: how many episodes to send it at once, at least and at most.

    Attributes:
        refusal: Why it cannot play the policy as training had it, if it cannot.
    """

    num_envs: int
    max_batch: int
    refusal: str | None = None
