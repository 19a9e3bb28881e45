"""A dimension or a choice of the action changes nothing."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Unknown, level_of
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
    has_leak = any(each["cause"] in ("steps", "worn") for each in evidence.probed("repeats"))
    for probe in evidence.require_probe("effects"):
        series = probe["series"]
        is_partial = probe.get("is_late_unseen") or probe.get("is_goal_unseen")
        if has_leak and "bound" not in probe:
            raise Unknown("State survives `reset`, and may be why an action did nothing.")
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
                text = f"{series} changes nothing in any state that was tried."
            measured = (
                f"It was changed at {probe['num_changes']:,} steps of random episodes, and no "
                "observation, reward or ending changed."
            )
            if is_partial:
                unseen = "their end" if probe["is_late_unseen"] else "the goal"
                measured += f" They did not reach {unseen}, where it may matter."
            fix = "Check that `step` uses it, and that no cast, clip or condition swallows it."
            if not probe["is_choice"]:
                fix += " RLlib scales actions to the space's bounds, so do not rescale them again."
        yield Finding(
            level=level_of(probe.get("is_whole", True) and not is_partial),
            subject=series,
            text=text,
            measured=measured,
            advice=fix,
            **evidence.shown_by(probe, series),
        )
