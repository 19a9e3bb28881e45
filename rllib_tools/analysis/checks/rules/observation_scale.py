"""A dimension that reaches the module far larger than the rest, or than a network can take."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Leaf, by_leaf
from rllib_tools.analysis.checks.result import Finding, Pointer, Unknown, level_of
from rllib_tools.analysis.text import brief, count
from rllib_tools.runs.settings import Measurement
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
    """Takes what the audit saw each module get, or else the observations of evaluations."""
    audited = evidence.audited("inputs")
    for name, audits in audited.items():
        yield from _in_training(evidence, str(name), audits[-1])
    for module, trajectories in () if audited else evidence.trajectories("observations").items():
        groups = [group for group in by_leaf(trajectories) if group[0][1].is_box]
        if not groups:
            continue
        sizes = [_sizes([leaf for _, leaf in group]) for group in groups]
        group, own = max(zip(groups, sizes, strict=True), key=lambda each: each[1].max())
        column = int(own.argmax())
        size, rest = float(own[column]), np.sort(np.concatenate(sizes))[:-1]
        usual = float(np.median(rest[rest > 0])) if rest.any() else size
        if not _is_large(size, usual) or _is_scaled(evidence):
            continue
        trajectory, leaf = max(group, key=lambda pair: _sizes([pair[1]])[column])
        name = leaf.name if leaf.is_image else leaf.series(column)
        pointer = evidence.at_episode(trajectory.entry, leaf.series(column))
        is_float_box = len(trajectory.observations) == 1 and leaf.values.dtype.kind == "f"
        sample = count(len(group), "sampled episode")
        yield _finding(evidence, module, name, (size, usual), sample, pointer, is_float_box)


def _in_training(evidence: Evidence, module: str, audit: Measurement) -> Iterator[Finding]:
    # RLlib's own modules scale an image of bytes.
    if "largest" not in audit or (audit["is_image"] and audit["largest_size"] <= 255):
        return
    name, sizes = audit["largest"], (audit["largest_size"], audit["median_size"])
    if _is_large(*sizes):
        shown = [each.entry for each in evidence.sample if each.module == module and not each.agent]
        pointer = evidence.at_audit(audit)
        if shown and evidence.settings.get("_env_to_module_connector") is None:
            pointer = evidence.at_episode(shown[0], name)
        sample = f"{audit['num_steps']:,} steps of iteration {audit['iteration']}"
        yield _finding(evidence, module, name, sizes, sample, pointer, audit["is_float_box"])


def _is_large(size: float, usual: float) -> bool:
    return size > LARGE or (size > LARGE / 5 and size > TIMES_THE_REST * usual)


def _finding(
    evidence: Evidence,
    module: str,
    name: str,
    sizes: tuple[float, float],
    sample: str,
    pointer: Pointer,
    is_float_box: bool,
) -> Finding:
    size, usual = sizes
    settings = evidence.settings
    may_cope = settings.has_own_network or settings.get("_model_config/fcnet_use_layernorm")
    is_excused = may_cope or evidence.curve(module).has_learnt or _is_env_alone(evidence)
    return Finding(
        level=level_of(size > HUGE and not is_excused),
        subject=name,
        text=f"{name} reaches the module unscaled, and large inputs saturate a network.",
        measured=f"In {sample}, its root mean square is {brief(size)}, and that of the median "
        f"dimension is {brief(usual)}.",
        advice=advice.scaled_observations(evidence, is_float_box=is_float_box),
        figures={"root_mean_square": size, "of_median_dimension": usual},
        evidence=pointer,
        module=module,
    )


def _sizes(leaves: list[Leaf]) -> np.ndarray:
    """The root mean square of each dimension. It is 0 where a value is not finite."""
    squares = sum(np.einsum("ij,ij->j", each.values, each.values, dtype=float) for each in leaves)
    steps = sum(len(each.values) for each in leaves)
    return np.asarray(np.nan_to_num(np.sqrt(squares / steps), nan=0, posinf=0))


def _is_env_alone(evidence: Evidence) -> bool:
    """Then a filter may still be added."""
    return evidence.probes is not None and not evidence.settings.parameters


def _is_scaled(evidence: Evidence) -> bool:
    settings = evidence.settings
    if evidence.probes is not None and evidence.sample[0].steps.normalisation:
        return "observations" in evidence.sample[0].steps.normalisation
    if _is_env_alone(evidence):
        return False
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
