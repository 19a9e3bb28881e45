"""What Gymnasium's own checker raises."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding

RANK = 145


def check(evidence: Evidence) -> Iterator[Finding]:
    """It is only a note, since RLlib trains on many envs that fail it."""
    evidence.require_probe("speed")
    for probe in evidence.probed("gymnasium"):
        yield Finding(
            level="note",
            text="Gymnasium's checker finds fault with the env.",
            measured=probe["error"],
            advice="Run gymnasium.utils.env_checker.check_env(env) to see where.",
            **evidence.shown_by(probe),
        )
