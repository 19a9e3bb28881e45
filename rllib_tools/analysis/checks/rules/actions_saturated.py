"""Actions stay at a bound."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import by_leaf
from rllib_tools.analysis.checks.result import Finding
from rllib_tools.analysis.text import brief
from rllib_tools.support.arguments import listing

RANK = 140
SHARE = 0.9
# Within this share of the range, an action is at its bound.
MARGIN = 0.01


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives the dimensions of a Box that are at a bound in nearly all of the latest steps."""
    off_centre = list(_off_centre(evidence))
    yield from off_centre
    for module, trajectories in () if off_centre else evidence.trajectories("actions").items():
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


def _off_centre(evidence: Evidence) -> Iterator[Finding]:
    """RLlib's own modules start with a mean of 0 and a deviation of 1."""
    settings = evidence.settings
    if settings.get("normalize_actions") is not False or settings.has_own_module:
        return
    for module, (built, *_) in evidence.audited("built").items():
        low, high = built.get("bounds", (-1, 1))
        if abs(low + high) / 2 > 1 or not 0.5 <= high - low <= 8:
            yield Finding(
                level="note",
                text="The policy starts around 0, with a width of 1, which does not suit the "
                "actions.",
                measured=f"They range from {brief(low)} to {brief(high)}.",
                advice=_advice(evidence, str(module)),
                figures={"low": low, "high": high},
                evidence=evidence.at_audit(built),
                module=module,
            )


def _advice(evidence: Evidence, module: str) -> str:
    if evidence.settings.get("normalize_actions") is False:
        return (
            "The module's outputs of about 1 go to the env unscaled. Try "
            "`config.environment(normalize_actions=True, clip_actions=False)`."
        )
    return f"Unless full force is best, try {advice.lower_rate(evidence, module)}."
