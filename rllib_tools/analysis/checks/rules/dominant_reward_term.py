"""One term decides nearly all of the return."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Trajectory
from rllib_tools.analysis.checks.result import Finding, Unknown
from rllib_tools.analysis.compare.reward_terms import RewardTerms
from rllib_tools.analysis.text import brief
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.series.joined import JoinedEpisodes
from rllib_tools.support.arguments import listing

RANK = 120
SHARE = 0.95

_REWARD = "reward/step"


def check(evidence: Evidence) -> Iterator[Finding]:
    """Finds the infos that add up to the reward, and weighs what each pays in an episode."""
    has_terms = False
    for module, trajectories in evidence.trajectories("rewards").items():
        terms = _terms([each for each in trajectories if np.isfinite(each.rewards).all()])
        has_terms |= bool(terms)
        sizes = {name: float(np.abs(sums).mean()) for name, sums in terms.items()}
        if len(sizes) < 2:
            continue
        largest = max(sizes, key=sizes.__getitem__)
        share = sizes[largest] / sum(sizes.values())
        if share < SHARE:
            continue
        means = {name: float(sums.mean()) for name, sums in terms.items()}
        paid = listing((f"{name} {brief(mean)}" for name, mean in means.items()), 6)
        first = trajectories[0]
        series = largest.lstrip("-").replace("info", f"info{first.agent}", 1)
        yield Finding(
            level="note",
            subject=largest,
            text=f"{largest} is nearly all of the return, so the other terms hardly count.",
            measured=f"It is {share:.1%} of what the terms pay. In a mean episode: {paid}.",
            advice="If the other terms are to matter, bring their weights nearer to each other.",
            figures={"share": share, "terms": means},
            evidence=evidence.at_episode(first.entry, series),
            module=module,
        )
    if not has_terms:
        raise Unknown("No infos add up to the reward. If it has terms, put each into the info.")


def _terms(trajectories: list[Trajectory]) -> dict[str, np.ndarray]:
    if not trajectories:
        return {}
    episodes = [each.steps for each in trajectories]
    terms = RewardTerms(_REWARD, len(episodes))
    joined = JoinedEpisodes.of(episodes, Selection(("info/*", _REWARD)), ("info", "reward"))
    terms.add(joined, range(len(episodes)))
    return terms.terms()
