"""Chooses the steps at which to take over, and decides whether one of them lost the episode.

One branch is one sample, and small differences grow. So a step counts only if the outcomes before
it are consistently better than all those after it, and the fall is a sudden one and no slope.
Here a higher outcome is the better one, and a crash is minus infinity.
"""

import math
import statistics
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

NUM_EVEN_STEPS = 20
# A step that seems to decide is put to the test on this many steps at each side of it.
_NUM_NEIGHBOURS = 6
_MAX_PLAYS = 60
# A policy that takes over in good time may still fail now and then. That is let pass for this
# share of the earlier steps, where each side has enough steps to tell luck from a pattern.
_SHARE_OF_EXCEPTIONS = 0.25
_ENOUGH_STEPS = 5
# The least share of the fall by which the better outcomes must all exceed the worse ones.
_SHARE_OF_GAP = 0.45

Outcomes = Mapping[int, float]


class Drop(NamedTuple):
    """Two steps, with none tried between them, that part the better outcomes from the worse."""

    before: int
    after: int
    gap: float  # by how much the better ones all exceed the worse ones
    exceptions: tuple[int, ...]  # earlier steps whose outcomes are near the worse ones


def even_steps(last: int) -> list[int]:
    """The steps to try first. `last` is where nothing is left to take over, and is not one."""
    if last <= 2 * NUM_EVEN_STEPS:
        return list(range(last))
    return [number * last // NUM_EVEN_STEPS for number in range(NUM_EVEN_STEPS)]


def find_last_good_step(last: int, play: Callable[[list[int]], Outcomes]) -> Drop | None:
    """Narrows a drop down to one step, or returns None if no single step decides.

    `play` plays from some steps, and returns all outcomes so far, with the record's at `last`.
    """
    outcomes = play(even_steps(last))
    while True:
        drop = _clearest_drop(outcomes)
        if drop is None:
            return None
        if drop.after - drop.before > 1:
            steps = [(drop.before + drop.after) // 2]
        else:
            near = range(drop.before - _NUM_NEIGHBOURS, drop.after + _NUM_NEIGHBOURS + 1)
            steps = [step for step in near if 0 <= step < last and step not in outcomes]
        if not steps:
            return drop if _is_convincing(drop, outcomes) else None
        if len(outcomes) > _MAX_PLAYS:
            return None
        outcomes = play(steps)


def _clearest_drop(outcomes: Outcomes) -> Drop | None:
    steps = sorted(outcomes)
    values = _finite([outcomes[step] for step in steps])
    drops = [_drop_at(split, steps, values) for split in range(1, len(steps))]
    return max(filter(None, drops), key=lambda drop: drop.gap, default=None)


def _drop_at(split: int, steps: list[int], values: list[float]) -> Drop | None:
    """The drop between the values up to `split` and those from it on, if that may be one."""
    before, after = values[:split], values[split:]
    fall = statistics.median_high(before) - statistics.median(after)
    bar = max(after) + _SHARE_OF_GAP * fall
    is_rounding = fall <= 1e-5 * max(map(abs, values))  # float32 rewards can add up to that
    if is_rounding or before[-1] <= bar:
        return None
    exceptions = [step for step, value in zip(steps, before, strict=False) if value <= bar]
    if len(exceptions) > len(before) / 2:
        return None
    gap = min(value for value in before if value > bar) - max(after)
    return Drop(steps[split - 1], steps[split], gap, tuple(exceptions))


def _is_convincing(drop: Drop, outcomes: Outcomes) -> bool:
    """Whether a drop has few enough exceptions, and two levels fit better than a slope does."""
    steps = np.array(list(outcomes))
    values = np.array(_finite(list(outcomes.values())))
    is_before = steps <= drop.before
    num_before, num_after = is_before.sum(), (~is_before).sum()
    has_enough = min(num_before, num_after) >= _ENOUGH_STEPS
    if len(drop.exceptions) > (_SHARE_OF_EXCEPTIONS * num_before if has_enough else 0):
        return False
    if len(steps) == 2:
        return True
    off_levels = num_before * values[is_before].var() + num_after * values[~is_before].var()
    off_slope = np.square(values - np.polyval(np.polyfit(steps, values, 1), steps)).sum()
    return bool(off_levels < off_slope)


def _finite(values: list[float]) -> list[float]:
    """Puts a finite value, far from all the others, in the place of each infinite one."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    far = 2 * max(high - low, abs(high), 1.0)
    return [min(max(value, low - far), high + far) for value in values]
