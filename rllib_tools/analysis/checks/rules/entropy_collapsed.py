"""The policy became certain while its return is still poor."""

from collections.abc import Iterator

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Unknown, iterations
from rllib_tools.analysis.text import brief
from rllib_tools.runs.iterations import Column

RANK = 80
# In nats. Of two actions, the one is then taken 99.5% of the time.
CERTAIN = 0.03
# A Gaussian's entropy has no floor. By this much for each dimension, it is 50 times narrower.
GAUSSIAN_FALL = 4
_UNIT_GAUSSIAN = 1.42


def check(evidence: Evidence) -> Iterator[Finding]:
    """It is only a note, since a policy that is right from the start is certain too."""
    for module in evidence.trained_modules():
        target = evidence.of_learner(module, "target_entropy").mean
        if evidence.settings.algorithm in ("DQN", "SAC") and not target < 0:
            raise Unknown("DQN, and SAC with discrete actions, report no entropy.")
        entropy = _entropy(evidence, module, target)
        if len(entropy.values) < 3 or not _has_collapsed(entropy, target):
            continue
        curve = evidence.curves().get(module, evidence.curve())
        start, end = curve.start, curve.end
        highest = float(curve.highest.max())
        # Certainty is right once the policy does about as well as any episode has.
        if module not in evidence.curves() and end.mean >= (start.mean + highest) / 2:
            continue
        if module in evidence.curves() and curve.has_improved:
            continue
        first, last = entropy.recent().span
        yield Finding(
            level="note",
            text="The policy has become certain while its return is poor, so it explores no more.",
            measured=f"{iterations(first, last)}: entropy {brief(entropy.recent().mean)}, from "
            f"{brief(entropy.values[0])} at first. The return went from {brief(start.mean)} to "
            f"{brief(end.mean)}, and the best episode had {brief(highest)}.",
            advice=f"Try {advice.lower_rate(evidence, module)} and "
            f"{advice.more_entropy(evidence, module)}.",
            figures={"entropy": entropy.recent().mean, "episode_return": end.mean, "best": highest},
            evidence=evidence.at_result(entropy.key, first),
            module=module,
        )


def _entropy(evidence: Evidence, module: str, target: float) -> Column:
    """For continuous actions, SAC has the mean log probability in its place."""
    if target < 0:
        log_probabilities = evidence.of_learner(module, "log_prob")
        return log_probabilities._replace(values=-log_probabilities.values)
    return evidence.of_learner(module, "entropy")


def _has_collapsed(entropy: Column, target: float) -> bool:
    """`target` is SAC's, which by default is minus the number of dimensions, or else NaN."""
    recent = entropy.recent().values
    if target < 0:
        return bool(recent.max() < target * (1 + GAUSSIAN_FALL))
    if entropy.values.min() >= 0:
        # A Gaussian's passes through 0 on its way down, and does not stay there.
        return bool(recent.max() < CERTAIN)
    dimensions = max(1, round(entropy.values[0] / _UNIT_GAUSSIAN))
    return bool(recent.max() < dimensions * (_UNIT_GAUSSIAN - GAUSSIAN_FALL))
