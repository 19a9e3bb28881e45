"""A multi-agent env breaks a rule of RLlib's."""

from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, level_of
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.support.grouping import grouped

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
    "crossed": (
        "pays {other} for the action of {agent}, whose own reward did not depend on it",
        "Check that each reward is under the id of the agent that earned it.",
    ),
    "refused": ("makes RLlib raise: {error}", "Change `step` as that message says."),
}


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives the first rule that an episode of the baselines broke."""
    evidence.require_probe("speed")
    yield from _one_observation(evidence)
    for probe in evidence.probed("agents"):
        what, fix = _RULES[probe["rule"]]
        is_rule = probe["rule"] != "crossed"  # in a fight, a blow may pay only at the end
        yield Finding(
            level=level_of(is_rule),
            subject=probe["rule"],
            text="The env breaks a rule of RLlib's for several agents."
            if is_rule
            else "The env may mix up its agents' rewards.",
            measured=f"At step {probe['step']}, it {what.format(**probe).rstrip('.')}.",
            advice=fix,
            **evidence.shown_by(probe, step=probe["step"]),
        )


def _one_observation(evidence: Evidence) -> Iterator[Finding]:
    by_entry = grouped(evidence.sample, lambda each: each.entry)
    teams = [own for own in by_entry.values() if own[1:]]
    if teams and all(len({fingerprint(e.steps.observations) for e in own}) == 1 for own in teams):
        yield Finding(
            level="note",
            subject="observation",
            text="All agents get the same observation, so agents that share a module act alike.",
            measured=f"That is so at every step of {len(teams)} episodes.",
            advice="Unless it is a view of the whole, build each agent's observation for it.",
            figures={"num_episodes": len(teams)},
            evidence=evidence.at_episode(teams[0][0].entry),
        )
