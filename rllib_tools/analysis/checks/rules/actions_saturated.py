"""Actions stay at a bound."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import by_leaf
from rllib_tools.analysis.checks.result import Finding
from rllib_tools.support.arguments import listing

RANK = 140
SHARE = 0.9
# Within this share of the range, an action is at its bound.
MARGIN = 0.01


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives the dimensions of a Box that are at a bound in nearly all of the latest steps."""
    for module, trajectories in evidence.trajectories("actions").items():
        last = max(each.entry.iteration or 0 for each in trajectories)
        latest = [each for each in trajectories if (each.entry.iteration or 0) == last]
        shares, examples = {}, {}
        for group in by_leaf(latest, "actions"):
            trajectory, leaf = group[0]
            if not leaf.is_box or leaf.values.dtype.kind != "f":
                continue
            low, high = leaf.bounds()
            values = np.concatenate([each.values for _, each in group])
            margin = MARGIN * (high - low)
            at_bound = ((values <= low + margin) | (values >= high - margin)).mean(axis=0)
            for column in np.flatnonzero((at_bound >= SHARE) & np.isfinite(margin) & (margin > 0)):
                shares[leaf.series(int(column))] = float(at_bound[column])
                examples[leaf.series(int(column))] = trajectory.entry
        if not shares:
            continue
        worst = max(shares, key=shares.__getitem__)
        yield Finding(
            level="note",
            subject=listing(shares, 6),
            text=f"The actions stay at a bound in {listing(shares, 6)}, where a small change of "
            "the policy changes nothing.",
            measured=f"Iteration {last}: {worst} is at a bound in {shares[worst]:.0%} of the "
            "sampled steps.",
            advice=_advice(evidence, module),
            figures={"shares": shares},
            evidence=evidence.at_episode(examples[worst], worst),
            module=module,
        )


def _advice(evidence: Evidence, module: str) -> str:
    if evidence.settings.get("normalize_actions") is False:
        return (
            "The module's outputs of about 1 go to the env unscaled. Try "
            "`config.environment(normalize_actions=True, clip_actions=False)`."
        )
    return f"Unless full force is best, try {advice.lower_rate(evidence, module)}."
