"""The entropy bonus outweighs the reward."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    iterations,
    level_of,
)
from rllib_tools.analysis.text import brief

RANK = 78
# In nats for each dimension. A Gaussian has then become twice as wide, or five times.
RISE, RISE_FOR_PROBLEM = 0.7, 1.6
# A discrete policy starts at its highest entropy. This share of that is as good as uniform.
UNIFORM = 0.97
LARGE_COEFFICIENT = 0.1
MIN_ITERATIONS = 5
_UNIT_GAUSSIAN = 1.42


def check(evidence: Evidence) -> Iterator[Finding]:
    """Goes by the learner's entropy and its coefficient. SAC tunes its own, and DQN has none."""
    for module in evidence.trained_modules():
        yield from _target_out_of_reach(evidence, module)
        entropy = evidence.of_learner(module, "entropy")
        coefficient = evidence.of_learner(module, "entropy_coeff").recent().mean
        if len(entropy.values) < MIN_ITERATIONS or not coefficient > 0:
            continue
        start, end = float(entropy.values[0]), entropy.recent().mean
        rise = (end - start) / max(1, round(start / _UNIT_GAUSSIAN))
        is_rising = entropy.values[-1] >= np.quantile(entropy.values, 0.75)
        widens = rise > RISE and is_rising
        stays_uniform = coefficient >= LARGE_COEFFICIENT and end >= UNIFORM * start > 0
        if not (widens or stays_uniform) or (evidence.curve(module).has_learnt and not widens):
            continue
        # Where every action is at a bound anyway, a wide policy may still do its task.
        is_sure = widens and rise > RISE_FOR_PROBLEM and not evidence.curve(module).has_learnt
        lower = float(f"{min(0.01, coefficient / 10):.1g}")
        yield Finding(
            level=level_of(is_sure),
            text="The entropy bonus outweighs the reward, so the policy "
            + ("widens without end." if widens else "stays random."),
            measured=f"{iterations(*entropy.span)}: the entropy went from {brief(start)} to "
            f"{brief(end)}, with entropy_coeff={brief(coefficient)}.",
            advice=f"Try {advice.training(entropy_coeff=lower)}.",
            figures={"entropy_before": start, "entropy_after": end, "entropy_coeff": coefficient},
            evidence=evidence.at_result(entropy.key, entropy.span[1]),
            module=module,
        )


def _target_out_of_reach(evidence: Evidence, module: str) -> Iterator[Finding]:
    most = evidence.audited("built").get(module, [{}])[0].get("max_entropy")
    target = evidence.of_learner(module, "target_entropy").mean
    if most is not None and target > most:
        alpha = evidence.of_learner(module, "alpha")
        yield Finding(
            level="problem",
            subject="target",
            text="No policy can reach SAC's target_entropy, so alpha grows without end.",
            measured=f"The target is {brief(target)}, and these actions allow {brief(most)}.",
            advice=f"Try {advice.training(target_entropy='auto')}.",
            figures={"target_entropy": target, "max_entropy": most},
            evidence=evidence.at_result(alpha.key, evidence.iterations.numbers[-1]),
            module=module,
        )
