"""A dimension that reaches the module far larger than the rest, or than a network can take."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Leaf, by_leaf
from rllib_tools.analysis.checks.result import Finding, Unknown, count, level_of
from rllib_tools.analysis.text import brief
from rllib_tools.support.arguments import listing

RANK = 40
# Of a dimension's root mean square.
LARGE = 50
HUGE = 500
TIMES_THE_REST = 100

# RLlib's connectors that leave the size of a value as it is.
_KEEP_SCALE = {
    "AddObservationsFromEpisodesToBatch",
    "AddStatesFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AgentToModuleMapping",
    "BatchIndividualItems",
    "FlattenObservations",
    "FrameStacking",
    "NumpyToTensor",
    "PrevActionsPrevRewards",
    "WriteObservationsToEpisodes",
}


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives each module's largest dimension, unless a connector scales it."""
    for module, trajectories in evidence.trajectories("observations").items():
        groups = [group for group in by_leaf(trajectories) if group[0][1].is_box]
        if not groups:
            continue
        sizes = [_sizes([leaf for _, leaf in group]) for group in groups]
        group, own = max(zip(groups, sizes, strict=True), key=lambda each: each[1].max())
        column = int(own.argmax())
        size, rest = float(own[column]), np.sort(np.concatenate(sizes))[:-1]
        usual = float(np.median(rest[rest > 0])) if rest.any() else size
        is_large = size > LARGE or (size > LARGE / 5 and size > TIMES_THE_REST * usual)
        if not is_large or _is_scaled(evidence):
            continue
        trajectory, leaf = max(group, key=lambda pair: _sizes([pair[1]])[column])
        name = leaf.name if leaf.is_image else leaf.series(column)
        is_excused = evidence.settings.has_own_module or evidence.curve(module).has_learnt
        yield Finding(
            level=level_of(size > HUGE and not is_excused),
            subject=name,
            text=f"{name} reaches the module unscaled, and large inputs saturate a network.",
            measured=f"In {count(len(group), 'sampled episode')}, its root mean square is "
            f"{brief(size)}, and that of the median dimension is {brief(usual)}.",
            advice="Scale it to about 1 in the env, or put RLlib's MeanStdFilter into "
            "env_to_module_connector.",
            figures={"root_mean_square": size, "of_median_dimension": usual},
            evidence=evidence.at_episode(trajectory.entry, leaf.series(column)),
            module=module,
        )


def _sizes(leaves: list[Leaf]) -> np.ndarray:
    """The root mean square of each dimension. It is 0 where a value is not finite."""
    squares = sum(np.einsum("ij,ij->j", each.values, each.values, dtype=float) for each in leaves)
    steps = sum(len(each.values) for each in leaves)
    return np.asarray(np.nan_to_num(np.sqrt(squares / steps), nan=0, posinf=0))


def _is_scaled(evidence: Evidence) -> bool:
    settings = evidence.settings
    if settings.parameters and settings.get("_env_to_module_connector") is None:
        return False
    if settings.connectors is None:
        raise Unknown(
            "Some observations are large, and the run's connectors are not known. "
            "watch(config) records them."
        )
    names = [name.strip("_") for name in settings.connectors]
    if "MeanStdFilter" in names:
        return True
    others = [name for name in names if name not in _KEEP_SCALE]
    if others:
        raise Unknown(f"Some observations are large, and {listing(others)} may scale them.")
    return False
