"""A dimension or a choice of the action changes nothing."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, level_of
from rllib_tools.analysis.text import brief
from rllib_tools.support.arguments import listing

RANK = 46


def check(evidence: Evidence) -> Iterator[Finding]:
    """Choices that are alike are only a note, since many tasks offer some that they do not need."""
    for probe in evidence.probed("paid"):
        yield Finding(
            level="note",
            subject="paid",
            text="The agent is paid for an action that changes nothing, though elsewhere it does.",
            measured=f"At step {probe['step']}, two actions gave the same observation, and the "
            f"rewards {' and '.join(map(brief, probe['rewards']))}.",
            advice="Pay for what the env carried out, and not for what the agent asked for.",
            **evidence.shown_by(probe, "reward/step", probe["step"]),
        )
    for probe in evidence.require_probe("effects"):
        series = probe["series"]
        if "bound" in probe:
            text = f"{series} cannot vary, since its bounds are equal."
            measured, fix = f"Both are {brief(probe['bound'])}.", "Correct the action space."
        else:
            alike = listing([f"{one} and {other}" for one, other in probe["alike"]], 6)
            text = f"The choices {alike} of {series} do the same."
            if not probe["is_choice"]:
                ranges = listing([f"{brief(low)} to {brief(high)}" for low, high in probe["alike"]])
                text = f"Within {ranges}, it does not matter what {series} is."
            if probe["is_whole"]:
                text = f"{series} changes nothing, so the agent can learn nothing about it."
            measured = (
                f"It was changed at {probe['num_changes']:,} steps of random episodes, and no "
                "observation, reward or ending changed."
            )
            fix = "Check that `step` uses it, and that no cast, clip or condition swallows it."
            if not probe["is_choice"]:
                fix += " RLlib scales actions to the space's bounds, so do not rescale them again."
        yield Finding(
            level=level_of(probe.get("is_whole", True)),
            subject=series,
            text=text,
            measured=measured,
            advice=fix,
            **evidence.shown_by(probe, series),
        )
