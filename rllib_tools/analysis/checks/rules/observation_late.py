"""The observation comes a step after what it should show."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, level_of
from rllib_tools.analysis.text import count

RANK = 47


def check(evidence: Evidence) -> Iterator[Finding]:
    """A task may have a delay or a surprise by design, so most findings are notes."""
    for probe in evidence.probed("next"):
        yield Finding(
            level="note",
            subject=probe["series"],
            text=f"What an action earns depends on {probe['series']} as only the next observation "
            "shows it, so the agent cannot see it in time.",
            measured=f"In {probe['num_steps']:,} random steps, its next value explains "
            f"{probe['share']:.0%} of the reward that the present observation leaves open.",
            advice="Unless it is meant as a surprise, compute the reward before you advance it.",
            **evidence.shown_by(probe, probe["series"]),
        )
    for probe in evidence.require_probe("delay"):
        is_stale = probe["repeats_the_reset"] and probe["delay"] == 1
        yield Finding(
            level=level_of(is_stale and probe["pays_at_once"]),
            text="An action never shows in the observation that its step returns, so the agent "
            "acts on an old state.",
            measured=f"In all {probe['num_trials']} trials, another action first changed the "
            f"observation {count(probe['delay'], 'step')} later, or more."
            + " The first step returns the observation of the reset again."
            * is_stale,
            advice="Build the observation at the end of `step`. If actions are meant to take time, "
            "show those that are pending.",
            **evidence.shown_by(probe, step=probe["step"]),
        )
