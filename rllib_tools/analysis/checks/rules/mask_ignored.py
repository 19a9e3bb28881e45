"""Actions that the observation's mask forbids reach the env."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    level_of,
)
from rllib_tools.support.arguments import listing

RANK = 33
MIN_FORBIDDEN = 3


def check(evidence: Evidence) -> Iterator[Finding]:
    """Goes by the audited steps of training. If all actions are forbidden, 0 may mean allowed."""
    for probe in evidence.probed("empty mask"):
        yield Finding(
            level="problem",
            subject="empty",
            text="The mask forbids every action, and the episode goes on.",
            measured=f"That is so at step {probe['step']} of a baseline's episode.",
            advice="Always allow one action, or end the episode there.",
            **evidence.shown_by(probe, step=probe["step"]),
        )
    if evidence.probes is not None:
        return
    audits = evidence.require_audit("masks")[None]
    masked, forbidden = (
        sum(each[key] for each in audits) for key in ("num_masked", "num_forbidden")
    )
    if forbidden < MIN_FORBIDDEN:
        return
    first = next(each for each in audits if each["num_forbidden"])
    fix = (
        "RLlib's own modules read no mask. Give .rl_module() a module that does, such as "
        "ActionMaskingTorchRLModule from RLlib's examples."
    )
    if evidence.settings.has_own_module:
        fix = "Have the module add log(mask) to its logits, in every forward method."
    if evidence.settings.algorithm == "DQN":
        fix = "Have a module of yours mask the Q-values, and the random actions of epsilon too."
    agents = f", by {listing(first['agents'], 3)}" if first["agents"] else ""
    yield Finding(
        level=level_of(forbidden < masked),
        text="Actions that the observation's mask forbids reach the env.",
        measured=f"From iteration {first['iteration']}: {forbidden:,} of {masked:,} audited "
        f"actions that had a mask ({forbidden / masked:.0%}){agents}.",
        advice=fix if forbidden < masked else "If 1 means allowed, the module inverts the mask.",
        figures={"num_forbidden": forbidden, "num_masked": masked},
        evidence=evidence.at_audit(first),
    )
