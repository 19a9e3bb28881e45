"""A dimension that never changes."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Leaf, Trajectory, by_leaf
from rllib_tools.analysis.checks.result import Finding
from rllib_tools.analysis.text import count
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped

RANK = 110
MIN_EPISODES = 4
MIN_STEPS = 50
# In a larger array, such as an image or a one-hot code, many dimensions rightly never change.
MAX_DIMENSIONS = 64


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives the dimensions that have one value throughout, or one for each episode."""
    for module, trajectories in evidence.trajectories("observations").items():
        num_steps = sum(each.steps.length for each in trajectories)
        if len(trajectories) < MIN_EPISODES or num_steps < MIN_STEPS:
            raise evidence.too_few("It needs more steps.", "Raise evaluation_duration.")
        sample = f"{count(len(trajectories), 'sampled episode')} with {num_steps:,} steps"
        groups = [group for group in by_leaf(trajectories) if "mask" not in group[0][1].name]
        if evidence.probes is not None:
            yield from _copies(evidence, module, groups, sample)
        names = [name for group in groups for name in _constant([leaf for _, leaf in group])]
        audits = evidence.audited("inputs").get(module, [])
        # A greedy policy that only coasts changes little. Training explores, and so tells more.
        if audits:
            is_flat = len(groups) == 1 and evidence.settings.get("_env_to_module_connector") is None
            in_training = set.intersection(*(set(each["constant"]) for each in audits))
            own = trajectories[0].agent
            names = [n for n in names if n.replace(own, "", 1) in in_training or not is_flat]
            names = names if in_training else []
        elif _takes_one_action(trajectories):
            names = []
        can_be_frozen = all(each["num_constant"] == each["num_inputs"] for each in audits)
        is_frozen = all(map(_is_frozen, trajectories)) and num_steps > 2 * len(trajectories)
        if is_frozen and (can_be_frozen or not _takes_one_action(trajectories)):
            yield Finding(
                level="note",
                text="No step changes the observation, so the agent cannot see what it does.",
                measured=f"In {sample}, each observation equals that of the reset.",
                advice="Check that `step` returns the new observation. A greedy policy that is "
                "stuck looks the same.",
                figures={"num_steps": num_steps},
                evidence=evidence.at_episode(trajectories[0].entry),
                module=module,
            )
        elif names:
            yield Finding(
                level="note",
                subject=listing(names, 6),
                text=f"The observation never changes in {listing(names, 6)}, which therefore tells "
                "the agent nothing.",
                measured=f"It has one value in all of {sample}.",
                advice="Check that the env fills it in. It may also mark an event that is rare.",
                figures={"series": names, "num_steps": num_steps},
                evidence=evidence.at_episode(trajectories[0].entry, names[0]),
                module=module,
            )


def _copies(
    evidence: Evidence, module: str, groups: list[list[tuple[Trajectory, Leaf]]], sample: str
) -> Iterator[Finding]:
    """Dimensions that vary in step with each other. Rare flags do that by chance."""
    for group in groups:
        trajectory, first = group[0]
        if first.values.shape[1] > MAX_DIMENSIONS or first.is_image:
            continue
        columns = np.concatenate([leaf.values for _, leaf in group]).T
        varied = {i: own.tobytes() for i, own in enumerate(columns) if len(np.unique(own)) > 2}
        alike = [own for own in grouped(varied, varied.get).values() if own[1:]]
        if pairs := [" = ".join(map(first.series, own)) for own in alike]:
            yield Finding(
                level="note",
                subject=pairs[0],
                text=f"Some dimensions of the observation are always equal: {listing(pairs, 3)}.",
                measured=f"That is so in all of {sample}.",
                advice="Check that a copied line does not hide what the agent should see.",
                figures={"series": pairs},
                evidence=evidence.at_episode(trajectory.entry, first.series(alike[0][0])),
                module=module,
            )


def _constant(leaves: list[Leaf]) -> list[str]:
    first = leaves[0]
    low, high = first.bounds()
    is_constant = np.all([(each.values == first.values[0]).all(axis=0) for each in leaves], axis=0)
    if len(is_constant) > MAX_DIMENSIONS or first.is_image:
        return [first.name] * bool(is_constant.all())
    return [first.series(int(column)) for column in np.flatnonzero(is_constant & (low < high))]


def _is_frozen(trajectory: Trajectory) -> bool:
    return all((leaf.values == leaf.values[0]).all() for leaf in trajectory.observations.values())


def _takes_one_action(trajectories: list[Trajectory]) -> bool:
    groups = by_leaf(trajectories, "actions")
    return all((leaf.values == own[0][1].values[0]).all() for own in groups for _, leaf in own)
