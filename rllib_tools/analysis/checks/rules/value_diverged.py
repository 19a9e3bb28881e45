"""Values or Q-values beyond what the rewards can add up to."""

import math
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Pointer, Unknown, level_of
from rllib_tools.analysis.text import brief

RANK = 75
TIMES_THE_BOUND = 10
# An untrained network gives values of about this size, however small the rewards are.
MIN_BOUND = 1.0
# The most that SAC's entropy bonus is taken to pay for a step, in units of alpha.
_MAX_ENTROPY = 20


def check(evidence: Evidence) -> Iterator[Finding]:
    """Takes the learner's mean Q-value, and the values that evaluation has recorded."""
    played = {each.module for each in evidence.sample}
    estimates = {
        module: _largest(evidence, module) for module in {*evidence.iterations.modules, *played}
    }
    if not any(estimates.values()):
        raise Unknown("The critic's values were not recorded. watch(config) records them.")
    for module, estimate in sorted(estimates.items()):
        if estimate is None:
            continue
        value, name, pointer = estimate
        gamma = evidence.setting("gamma", module)
        horizon = _horizon(evidence, gamma)
        bound = _bound(evidence, module, horizon)
        if abs(value) <= TIMES_THE_BOUND * max(bound, MIN_BOUND):
            continue
        measured = (
            f"Iteration {pointer.iteration}: {name} is {brief(value)}. With gamma={gamma:g}, the "
            f"rewards seen add up to {brief(bound)} at most."
        )
        alpha = evidence.of_learner(module, "alpha").values.max(initial=0)
        has_bonus = alpha * _MAX_ENTROPY * horizon > abs(value)
        if has_bonus:
            measured += (
                f" SAC also adds a bonus for entropy, with an alpha of up to {brief(alpha)}."
            )
        # A learner connector may change the rewards, and a checkpoint has seen only a few.
        is_sure = evidence.settings.get("_learner_connector") is None and evidence.curve().stages
        yield Finding(
            level=level_of(is_sure and not has_bonus),
            text="The critic's values are beyond what the rewards can add up to, so they mislead "
            "the policy.",
            measured=measured,
            advice=_advice(evidence, module, gamma, has_bonus),
            figures={"value": value, "bound": bound, "gamma": gamma},
            evidence=pointer,
            module=module,
        )


def _advice(evidence: Evidence, module: str, gamma: float, has_bonus: bool) -> str:
    if gamma >= 1:
        return f"Try {advice.training(gamma=0.99)}."
    if has_bonus:
        return f"Try larger rewards, or {advice.training(initial_alpha=0.1)}."
    changes = (
        advice.lower_rate(evidence, module, of_critic=True),
        advice.slower_targets(evidence, module),
    )
    return f"Try {' or '.join(filter(None, changes))}."


def _largest(evidence: Evidence, module: str) -> tuple[float, str, Pointer] | None:
    """The latest estimate that is farthest from 0, with its name and its place."""
    found = []
    column = evidence.of_learner(module, "q_mean")
    if len(column.values):
        pointer = evidence.at_result(column.key, column.span[1])
        found.append((float(column.values[-1]), "qf_mean", pointer))
    for each in evidence.sample:
        if each.module != module or each.entry.iteration != evidence.entries[-1].iteration:
            continue
        for name in {"value", "q_values"}.intersection(each.steps.policy or ()):
            mean = float(np.mean((each.steps.policy or {})[name]))
            series = f"policy{each.agent}/{name}"
            if math.isfinite(mean):
                found.append((mean, f"the mean {series}", evidence.at_episode(each.entry, series)))
    return max(found, key=lambda estimate: abs(estimate[0]), default=None)


def _horizon(evidence: Evidence, gamma: float) -> float:
    """How many steps' rewards a value can hold. It also counts those after a truncation."""
    if gamma < 1:
        return 1 / (1 - gamma)
    in_training = evidence.iterations.column("episodes/length_max").values.max(initial=1)
    return float(max([in_training, *(entry.length for entry in evidence.entries)]))


def _bound(evidence: Evidence, module: str, horizon: float) -> float:
    """The largest return, or the largest reward at every step to the horizon if that is more."""
    curve, known = evidence.curve(), evidence.iterations
    extremes = np.concatenate([curve.lowest, curve.highest, evidence.curve(module).means])
    rewards = [each.rewards for each in evidence.sample if each.module == module]
    if not len(extremes) and not sum(map(len, rewards)):
        raise Unknown("No episode has been finished, so the size of the rewards is not known.")
    largest = np.abs(extremes).max(initial=0)
    # Of training's episodes, only the mean reward of a step is known.
    returns = np.abs([known["episodes/return_min"], known["episodes/return_max"]])
    in_training = returns / known["episodes/length_min"]
    steps = np.abs(np.concatenate([in_training.ravel(), *rewards]))
    return float(max(largest, steps[np.isfinite(steps)].max(initial=0) * horizon))
