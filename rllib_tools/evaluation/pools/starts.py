"""Checks the promise that a seed meets the same start in every evaluation."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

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
