"""A time limit that is reported as `terminated`, where the agent cannot see the time."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Leaf, by_leaf
from rllib_tools.analysis.checks.result import Finding, level_of

RANK = 70
MIN_EPISODES = 5
MIN_LIMIT = 10
# A dimension that follows the step so closely is a clock.
CORRELATION = 0.99


class _Limit(NamedTuple):
    """The step at which `num_episodes` of `total` terminate, and which none exceeds."""

    step: int
    num_episodes: int
    total: int
    source: str
    is_sure: bool


def check(evidence: Evidence) -> Iterator[Finding]:
    """Looks for episodes that differ, and yet pile up at one length that none exceeds."""
    by_module = evidence.trajectories("observations")
    limit = _in_training(evidence) or _in_evaluations(evidence)
    if limit is None or limit.step < MIN_LIMIT:
        return
    for module, trajectories in by_module.items():
        whole = [each for each in trajectories if each.entry.length == limit.step]
        # Gymnasium's TimeLimit sets `truncated`, whatever else the env says.
        whole = [each for each in whole if each.steps.terminated and not each.steps.truncated]
        if len({each.entry for each in whole}) < 3 and limit.source == "training":
            whole = sorted(trajectories, key=lambda each: -each.entry.length)[:8]
        groups = [[leaf for _, leaf in group] for group in by_leaf(whole)]
        # With this discount, the critic looks at no later step.
        if evidence.settings.get("gamma", module) == 0:
            continue
        if len({each.entry for each in whole}) < 3 or any(map(_shows_time, groups)):
            continue
        # These can hold the time in ways that no single dimension shows.
        may_know = evidence.settings.has_memory or evidence.settings.has_own_network
        may_know |= any(group[0].is_image or not group[0].is_box for group in groups)
        yield Finding(
            level=level_of(limit.is_sure and not may_know),
            text="A time limit is reported as `terminated`, so the critic learns that states are "
            "worth nothing for a reason that it cannot see.",
            measured=f"{limit.num_episodes:,} of {limit.total:,} {limit.source} episodes "
            "terminate at step "
            f"{limit.step:,}, none is longer, and no dimension of the observation follows the "
            "time.",
            advice="Return truncated=True and terminated=False at the limit, or add the time that "
            "is left to the observation.",
            figures={
                "limit": limit.step,
                "num_at_limit": limit.num_episodes,
                "num_episodes": limit.total,
            },
            evidence=evidence.at_episode(whole[0].entry, step=whole[0].entry.length),
            module=module,
        )


def _in_training(evidence: Evidence) -> _Limit | None:
    known = evidence.iterations
    longest = known.column("episodes/length_max").values.max(initial=0)
    rows = known["episodes/length_max"] == longest
    count, terminated = (
        known[f"episodes/num_longest{kind}"][rows].sum() for kind in ("", "_terminated")
    )
    is_longest = all(entry.length <= longest for entry in evidence.entries)
    if count >= 2 * MIN_EPISODES and terminated == count and is_longest:
        total = int(np.nansum(known["episodes/count"]))
        return _Limit(int(longest), int(count), total, "training", is_sure=True)
    return None


def _in_evaluations(evidence: Evidence) -> _Limit | None:
    entries = evidence.entries
    lengths = Counter(entry.length for entry in entries)
    limit = max(lengths)
    at_limit = [entry for entry in entries if entry.length == limit]
    just_below = sum(lengths[limit - less] for less in (1, 2, 3))
    in_training = evidence.iterations.column("episodes/length_max").values.max(initial=0)
    if len(at_limit) < max(MIN_EPISODES, 2 * just_below):
        return None
    # RLlib counts a step too many each time that PPO's batch cuts an episode.
    if in_training > 1.1 * limit + 2 or any(entry.ending != "terminated" for entry in at_limit):
        return None
    # One greedy policy may fail at the same step from all its starts.
    is_sure = in_training >= limit or len({entry.evaluation_id for entry in at_limit}) > 1
    source = "evaluation" if evidence.probes is None else "baseline"
    return _Limit(limit, len(at_limit), len(entries), source, is_sure)


def _shows_time(leaves: list[Leaf]) -> bool:
    """Whether the episodes agree on something that marks their end, or a dimension is a clock."""
    steps = min(len(leaf.values) for leaf in leaves)
    values = np.array([leaf.values[:steps] for leaf in leaves])
    shared = values[0][:, (values == values[0]).all(axis=(0, 1))]
    if shared.size and (shared[: steps // 2] != shared[-1]).any(axis=1).all():
        return True
    if leaves[0].is_image:
        return False
    time = np.tile(np.arange(steps) - (steps - 1) / 2, len(leaves))
    flat = values.reshape(len(time), -1).astype(float)
    correlation = time @ (flat - flat.mean(axis=0)) / len(time) / time.std() / flat.std(axis=0)
    return bool((np.abs(correlation[np.isfinite(correlation)]) > CORRELATION).any())
