"""One seed gives another episode after an earlier one."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    Unknown,
)
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.support.grouping import grouped

RANK = 45


def check(evidence: Evidence) -> Iterator[Finding]:
    """Compares the first observation of each seed in the first two evaluations."""
    first, *later = evidence.evaluations
    if not later or evidence.evaluated is None:
        raise Unknown("It needs two evaluations.")
    if evidence.evaluated.index.load_one(first[0], SUMMARY).normalisation:
        raise Unknown("NormalizeObservation gives each evaluation another scale.")
    starts = grouped(
        (each for each in (*first, *later[0]) if each.seed is not None and each.start_digest),
        lambda each: (each.seed, each.env_digest, each.run_id),
    )
    pairs = [own for own in starts.values() if len(own) == 2]
    differing = [own for own in pairs if own[0].start_digest != own[1].start_digest]
    if differing:
        before, after = differing[0]
        yield Finding(
            level="note",
            text="One seed gives different starts, so the env keeps state through `reset`, or "
            "draws "
            "on more than its seed.",
            measured=f"Iterations {before.iteration} and {after.iteration}: {len(differing)} of "
            f"{len(pairs)} seeds gave another first observation.",
            advice="Have `reset` set all that a step reads. `check --play` tells the two causes "
            "apart.",
            figures={"num_differing": len(differing), "num_seeds": len(pairs)},
            evidence=evidence.at_episode(after, step=0),
        )
