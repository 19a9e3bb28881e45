"""Observations that leave the declared space, and answers of the wrong form."""

from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.evidence.sample import Leaf, by_leaf
from rllib_tools.analysis.checks.result import Finding, level_of
from rllib_tools.analysis.text import brief, count

RANK = 60
# Gymnasium's own envs overshoot their bounds, so a Box must be left by this many times its width.
FAR = 10
_ROUNDING = 1e-5


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives what an experiment could not take, or each module's dimension that is farthest out."""
    for probe in evidence.probed("misfit"):
        call = f"At step {probe['step']}" if probe["step"] else "In `reset`"
        yield Finding(
            level="problem",
            subject="form",
            text="The env returns something other than it declares, which RLlib cannot train on.",
            measured=f"{call}: {probe['error']}.",
            advice="Correct what the env returns there, or its space.",
            **evidence.shown_by(probe),
        )
        return
    for module, trajectories in evidence.trajectories("observations").items():
        pairs = [pair for group in by_leaf(trajectories) for pair in group]
        if not pairs:
            continue
        trajectory, leaf = max(pairs, key=lambda pair: _excess(pair[1]).max())
        excess = _excess(leaf)
        column = int(excess.argmax())
        if excess[column] <= _ROUNDING:
            continue
        low, high = (float(bound[column]) for bound in leaf.bounds())
        values = leaf.values[:, column].astype(float)
        step = int(np.nanargmax(np.maximum(low - values, values - high)))
        series = leaf.series(column)
        num_outside = sum(
            _excess(each).max() > _ROUNDING for _, each in pairs if each.name == leaf.name
        )
        yield Finding(
            level=level_of(excess[column] > FAR or not leaf.is_box),
            subject=series,
            text=f"{series} leaves the observation space, which wrappers and connectors rely on.",
            measured=f"Iteration {trajectory.entry.iteration}: it is {brief(values[step])}, and "
            f"the space allows {brief(low)} to {brief(high)}. {leaf.name} is outside in "
            f"{count(num_outside, 'sampled episode')}.",
            advice="Check its unit, and make the env's observation_space and its values agree.",
            figures={"value": float(values[step]), "low": low, "high": high},
            evidence=evidence.at_episode(
                trajectory.entry, series, None if trajectory.agent else step
            ),
            module=module,
        )


def _excess(leaf: Leaf) -> np.ndarray:
    """How far each dimension gets beyond its bounds, in widths of the space."""
    low, high = leaf.bounds()
    lowest, highest = np.fmin.reduce(leaf.values), np.fmax.reduce(leaf.values)
    beyond = np.maximum(low - lowest, highest - high)
    width = np.where(np.isfinite(high - low) & (high > low), high - low, 1)
    return np.asarray(np.nan_to_num(beyond / width, nan=0, posinf=0, neginf=0))
