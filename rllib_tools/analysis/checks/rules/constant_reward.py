"""Every episode gets the same, so there is nothing to learn from."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.curve import Curve
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, iterations, level_of
from rllib_tools.analysis.statistics import all_equal
from rllib_tools.analysis.text import brief

RANK = 30
MIN_EPISODES = 20
# Of one module among several, RLlib reports only the mean of each iteration.
MIN_MEANS = 5

_TEXT = "Every episode has the same return, so nothing tells good actions from bad ones."
_ADVICE = (
    "Check that the env pays its reward. If the goal is never reached, add a reward for getting "
    "nearer, or start nearer to it."
)
_TEXT_OF_SUM = "The agents' returns always have the same sum, so it cannot show whether they learn."
_ADVICE_OF_SUM = (
    "In a zero-sum game, evaluate against a fixed opponent. In any other, check that the env pays "
    "its reward."
)


def check(evidence: Evidence) -> Iterator[Finding]:
    """Goes by training, whose episodes explore. Without that, it goes by the evaluations."""
    curve = evidence.curve()
    if curve.num_episodes >= MIN_EPISODES:
        yield from _in_training(evidence, curve)
    elif len(evidence.entries) >= MIN_EPISODES:
        yield from _in_evaluations(evidence)
    else:
        raise evidence.too_few(f"It needs {MIN_EPISODES} finished episodes.", "Train for longer.")


def _in_training(evidence: Evidence, total: Curve) -> Iterator[Finding]:
    is_constant = all_equal(np.concatenate([total.lowest, total.highest]))
    for module, curve in evidence.curves().items():
        # In a zero-sum game the sum is constant, and each module's return is not.
        is_own_constant = len(curve.means) >= MIN_MEANS and all_equal(curve.means)
        if not (is_constant if module is None else is_own_constant):
            continue
        agents = {each.episode_return for e in evidence.entries for each in e.agents or ()}
        if module is None and len(agents) > 1:
            continue
        if curve.means[0] != 0 and _timing_counts(evidence, module):
            continue
        first, last = int(curve.iterations[0]), int(curve.iterations[-1])
        # A restored policy may have solved its task, and a shared one may play a zero-sum game.
        may_be_zero_sum = module is None and evidence.iterations.is_multi_agent
        yield Finding(
            level=level_of(curve.is_from_start and not may_be_zero_sum),
            subject="sum" if may_be_zero_sum else "",
            text=_TEXT_OF_SUM if may_be_zero_sum else _TEXT,
            measured=f"{iterations(first, last)}: all {curve.num_episodes:,} training episodes "
            f"have a return of {brief(curve.means[0])}.",
            advice=_ADVICE_OF_SUM if may_be_zero_sum else _ADVICE,
            figures={"episode_return": float(curve.means[0]), "num_episodes": curve.num_episodes},
            evidence=evidence.at_result(curve.key, last),
            module=module,
        )


def _timing_counts(evidence: Evidence, module: str | None) -> bool:
    """Whether equal returns are paid at different times, which the discount tells apart."""
    if evidence.settings.get("gamma", module) == 1:
        return False
    shortest = evidence.iterations.column("episodes/length_min").values.min(initial=np.inf)
    longest = evidence.iterations.column("episodes/length_max").values.max(initial=0)
    # RLlib's own lengths are too high by up to a step a fragment, so they always vary a little.
    if longest > 2 * shortest:
        return True
    rewards = [each.rewards for each in evidence.sample if module in (None, each.module)]
    return len({each.tobytes() for each in rewards}) > len({each.sum() for each in rewards})


def _in_evaluations(evidence: Evidence) -> Iterator[Finding]:
    entries = evidence.entries
    if entries[0].episode_return != 0 and _timing_counts(evidence, None):
        return
    of_agents = [agent.episode_return for entry in entries for agent in entry.agents or ()]
    kind, excuse = "evaluation", "A policy that has solved its task"
    if evidence.probes is not None:
        kind, excuse = "baseline", "A goal that is hard to reach"
    if all_equal(of_agents or [entry.episode_return for entry in entries]):
        yield Finding(
            level="note",
            text=_TEXT,
            measured=f"All {len(entries):,} {kind} episodes have a return of "
            f"{brief(entries[0].episode_return)}. {excuse} looks the same.",
            advice=_ADVICE,
            figures={"episode_return": entries[0].episode_return, "num_episodes": len(entries)},
            evidence=evidence.at_episode(entries[-1]),
            command=evidence.command("ls"),
        )
