"""A multi-agent env breaks a rule of RLlib's."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding

RANK = 19
# For each rule, what the env did and what to do.
_RULES = {
    "has left": (
        "gives {what} to the agent {agent}, which has left",
        "Give an agent nothing after the step that ends its part. To pay it later, end it later.",
    ),
    "unknown": (
        "gives {what} to {agent}, which is not among its possible_agents",
        "Use the ids of `possible_agents` as the keys of all dicts.",
    ),
    "no all": ('returns no "__all__" in `terminated`', "Return that key at every step."),
    "all left": (
        'does not set "__all__", though all its agents have left',
        'Set "__all__" in `terminated` or `truncated`, or RLlib never resets the env.',
    ),
    "refused": ("makes RLlib raise: {error}", "Change `step` as that message says."),
}


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives the first rule that an episode of the baselines broke."""
    evidence.require_probe("speed")
    for probe in evidence.probed("agents"):
        what, fix = _RULES[probe["rule"]]
        yield Finding(
            level="problem",
            subject=probe["rule"],
            text="The env breaks a rule of RLlib's for several agents.",
            measured=f"At step {probe['step']}, it {what.format(**probe).rstrip('.')}.",
            advice=fix,
            **evidence.shown_by(probe, step=probe["step"]),
        )
