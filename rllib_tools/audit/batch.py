"""Holds the batch's rewards, endings and value targets against the env's own steps."""

from typing import Any

import numpy as np

from rllib_tools.audit.joining import Row
from rllib_tools.audit.samples import Chunk, EnvStep

_MIN_STEPS = 10


def compare_batch(rows: list[Row], gamma: float) -> dict[str, Any]:
    """Counts one module's rows whose reward or ending is not what the env gave."""
    known = [(row, _summed(row, steps, gamma)) for row in rows if (steps := _env_steps(row, 0))]
    if len(known) < _MIN_STEPS:
        return {}
    given = np.array([_discounted(steps, gamma) for _, steps in known])
    used = np.array([row.chunk.rewards[row.t] for row, _ in known], float)
    found: dict[str, Any] = {"num_steps": len(known)}
    ends = [(steps[-1].terminated, bool(row.chunk.terminated[row.t])) for row, steps in known]
    found["endings_lost"], found["endings_added"] = map(ends.count, [(True, False), (False, True)])
    differs = ~_equal(given, used)
    found["rewards_differ"] = int(differs.sum())
    if differs.any():
        first = int(differs.argmax())
        found["reward"] = [known[first][0].place.step + 1, float(given[first]), float(used[first])]
        found["change"] = _name_change([row for row, _ in known], given, used, gamma)
    return found


def _env_steps(row: Row, shift: int) -> list[EnvStep]:
    """The env's steps behind a row. Empty unless all of them are known."""
    first = row.place.step + shift
    places = [row.place._replace(step=first + n) for n in range(row.chunk.num_summed)]
    steps = [row.runner.env_steps.get(place) for place in places]
    closed = [step for step in steps if step is not None and step.is_closed]
    return closed if len(closed) == len(steps) else []


def _summed(row: Row, steps: list[EnvStep], gamma: float) -> list[EnvStep]:
    """A replay buffer sums fewer than `n_step` rewards where it has no more of the episode yet."""
    parts = (steps[:count] for count in range(len(steps), 0, -1))
    used = row.chunk.rewards[row.t]
    return next((own for own in parts if np.isclose(_discounted(own, gamma), used, 1e-4)), steps)


def _discounted(steps: list[EnvStep], gamma: float) -> float:
    return sum(gamma**n * step.reward for n, step in enumerate(steps))


def _equal(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    floor = 1e-6 * np.abs(np.nan_to_num(one)).max()
    return np.asarray(np.isclose(one, other, 1e-4, floor, equal_nan=True))


def _name_change(rows: list[Row], given: np.ndarray, used: np.ndarray, gamma: float) -> str:
    """How the rewards were changed: "late", "early", "erased", "negated", "scaled" or "other"."""
    if not (np.isfinite(given).all() and np.isfinite(used).all()):
        return "other"
    if not used.any():
        return "erased"
    for name, shift in (("late", -1), ("early", 1)) if given.std() else ():
        shifted = {at: steps for at, row in enumerate(rows) if (steps := _env_steps(row, shift))}
        rewards = np.array([_discounted(steps, gamma) for steps in shifted.values()])
        if len(shifted) >= _MIN_STEPS and _equal(rewards, used[list(shifted)]).all():
            return name
    if given.std() and not used.std():
        return "erased"
    factor = given @ used / (given @ given or 1)
    if _equal(used, factor * given).all():
        return "negated" if factor < 0 else "scaled"
    return "other"


def compare_targets(chunks: list[Chunk], gamma: float, lambda_: float) -> dict[str, Any]:
    """Works GAE's value targets out anew, from the batch's own rewards, endings and values."""
    pairs = [
        (_value_targets(chunk, gamma, lambda_), chunk.value_targets)
        for chunk in chunks
        if chunk.values is not None and chunk.value_targets is not None
    ]
    if not pairs:
        return {}
    expected, used = (np.concatenate(side) for side in zip(*pairs, strict=True))
    differs = np.abs(expected - used) > 1e-3 * np.abs(expected).mean() + 1e-3 * np.abs(expected)
    worst = int(np.nan_to_num(np.abs(expected - used)).argmax())
    return {
        "num_targets": len(used),
        "targets_differ": int(differs.sum()),
        "target": [float(expected[worst]), float(used[worst])],
    }


def _value_targets(chunk: Chunk, gamma: float, lambda_: float) -> np.ndarray:
    assert chunk.values is not None
    targets = np.zeros(len(chunk.rewards))
    later = chunk.values[-1]
    for t in reversed(range(len(targets))):
        targets[t] = chunk.rewards[t] + (0 if chunk.terminated[t] else gamma * later)
        later = (1 - lambda_) * chunk.values[t] + lambda_ * targets[t]
    return targets
