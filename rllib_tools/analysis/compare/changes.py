"""Ranks the measures in which two sides clearly differ, and joins those that move together."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rllib_tools.analysis.compare.measures import Measure
from rllib_tools.support.grouping import grouped

# In standard deviations over both sides. With thousands of episodes, less would be clear too.
_MIN_DEVIATIONS = 0.1
# A nearly constant number is ranked as if it varied by this part of its value, and a nearly
# constant share as if by this much.
_LEAST_SPREAD = 0.1
_TOGETHER = 0.9
# Of the series on one line, the one that says most to a reader gives it its name.
_TELLING = ("ending", "length", "return", "info", "action", "obs", "policy")
# Squares of larger numbers overflow.
_LARGEST = 1e150
# Below 5%, so that the rate stays under that in any sizeable number of comparisons.
_LEVEL = 0.03
_NUM_DRAWS = 2000
_DRAWS_AT_ONCE = 250


@dataclass
class Shift:
    """A measure's values on each side, and the other series that moved with it."""

    measure: Measure
    a: np.ndarray
    b: np.ndarray
    size: float  # the difference of the means, as a multiple of how much the series varies
    together: list[str] = field(default_factory=list)


def find_changes(
    measures: list[Measure],
    a: np.ndarray,
    b: np.ndarray,
    paired: bool,
    step_spreads: Mapping[str, float] | None = None,
) -> list[Shift]:
    """The clear changes, the largest first, with one for each set of series that move together.

    `a` and `b` have a row for each unit, and a column for each measure. `step_spreads` has each
    series' standard deviation over all steps.
    """
    if not can_tell(len(a), len(b), paired):
        return []
    shifts = _clear_shifts(measures, a, b, paired, step_spreads or {})
    by_series = grouped(shifts, lambda shift: shift.measure.series)
    lines: list[list[Shift]] = []
    for own in sorted(by_series.values(), key=lambda own: -max(each.size for each in own)):
        best = _easiest_to_read(own)
        for line in lines:
            if any(_together(line[0], shift) for shift in own):
                line.append(best)
                break
        else:
            lines.append([best])
    firsts = []
    for line in lines:
        first, *others = sorted(line, key=lambda shift: _TELLING.index(shift.measure.group))
        first.together = [shift.measure.series for shift in others]
        firsts.append(first)
    return firsts


def _clear_shifts(
    measures: list[Measure],
    a: np.ndarray,
    b: np.ndarray,
    paired: bool,
    step_spreads: Mapping[str, float],
) -> list[Shift]:
    a = np.where(np.abs(a) < _LARGEST, a, np.nan)
    b = np.where(np.abs(b) < _LARGEST, b, np.nan)
    if paired:
        lacking = np.isnan(a + b)
        a[lacking] = b[lacking] = np.nan
    both = np.vstack([a, b])
    centres = column_means(both)
    spreads = np.sqrt(column_means((both - centres) ** 2))
    distances = np.abs(column_means(b) - column_means(a))
    # The mean of a constant differs in its last digit with the number of steps.
    varying = np.flatnonzero(spreads > 1e-12 * np.abs(centres))
    shifts = []
    for i in varying[_differing_columns(a[:, varying], b[:, varying], paired)]:
        measure = measures[i]
        if distances[i] < _MIN_DEVIATIONS * spreads[i] or np.isnan(distances[i]):
            continue
        least = _LEAST_SPREAD
        if not measure.is_count:
            least = max(_LEAST_SPREAD * abs(centres[i]), step_spreads.get(measure.series, 0))
        size = float(distances[i] / max(spreads[i], least))
        shifts.append(Shift(measure, a[:, i], b[:, i], size))
    return shifts


def _easiest_to_read(shifts: list[Shift]) -> Shift:
    largest = max(shift.size for shift in shifts)
    first = shifts[0]
    if first.measure.statistic == "happened" and first.size >= largest / 2:
        return first
    near = [shift for shift in shifts if shift.size >= 0.85 * largest]
    statistic = near[0].measure.statistic
    # Of categories, the one that grew.
    alike = [shift for shift in near if shift.measure.statistic == statistic]
    return max(alike, key=lambda shift: float(column_means(shift.b) - column_means(shift.a)))


def _together(one: Shift, other: Shift) -> bool:
    """Whether two correlate within the sides. Across them, any two large changes look alike."""
    if one.measure.section != other.measure.section:
        return False
    x, y = _within_sides(one), _within_sides(other)
    return bool(abs(x @ y) > _TOGETHER * np.linalg.norm(x) * np.linalg.norm(y))


def _within_sides(shift: Shift) -> np.ndarray:
    deviations = [side - column_means(side) for side in (shift.a, shift.b)]
    return np.asarray(np.nan_to_num(np.concatenate(deviations)))


def can_tell(num_a: int, num_b: int, paired: bool) -> bool:
    """Whether even a perfect split of so few values would count."""
    num_arrangements: int = 2**num_a if paired else math.comb(num_a + num_b, num_a)
    return num_arrangements * _LEVEL > 3


def _differing_columns(a: np.ndarray, b: np.ndarray, paired: bool) -> np.ndarray:
    """Marks the columns in which the rows of `a` clearly differ from those of `b`.

    This is Westfall and Young's permutation test on the largest statistic, which has one error
    rate for all columns together. NaN stands for no value.
    """
    generator = np.random.default_rng(0)
    if paired:
        values = np.nan_to_num(b - a)
        observed = np.ones(len(a))
    else:
        both = np.vstack([a, b])
        values = np.nan_to_num(both - column_means(both))
        observed = np.repeat([0.0, 1.0], [len(a), len(b)])
    # No draw changes a column's norm, so each statistic is one product.
    norms = np.linalg.norm(values, axis=0)
    values = values / np.where(norms > 0, norms, 1)
    largest = []
    for _ in range(_NUM_DRAWS // _DRAWS_AT_ONCE):
        if paired:
            weights = generator.choice([-1.0, 1.0], (_DRAWS_AT_ONCE, len(a)))
        else:
            weights = generator.permuted(np.tile(observed, (_DRAWS_AT_ONCE, 1)), axis=1)
        largest.append(np.abs(weights @ values).max(axis=1, initial=0))
    threshold = np.quantile(np.concatenate(largest), 1 - _LEVEL, method="higher")
    return np.asarray(np.abs(observed @ values) > threshold + 1e-9)


def column_means(values: np.ndarray) -> np.ndarray:
    """The mean of each column's values. Unlike `np.nanmean`, it does not warn if there are none."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0))
