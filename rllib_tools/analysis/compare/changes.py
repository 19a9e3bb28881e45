"""Ranks the measures in which two sides clearly differ, and joins those that move together."""

from dataclasses import dataclass, field

import numpy as np

from rllib_tools.analysis.compare.measures import Measure
from rllib_tools.analysis.compare.significance import can_tell, column_means, differing_columns

# In standard deviations over both sides. With thousands of episodes, less would be clear too.
_MIN_SIZE = 0.1
_TOGETHER = 0.9
# Of the series on one line, the one that says most to a reader gives it its name.
_TELLING = ("info", "ending", "length", "return", "action", "policy", "obs")


@dataclass
class Change:
    """A measure's values on each side, and the other series that moved with it."""

    measure: Measure
    a: np.ndarray
    b: np.ndarray
    size: float
    together: list[str] = field(default_factory=list)


def find_changes(
    measures: list[Measure], a: np.ndarray, b: np.ndarray, paired: bool
) -> list[Change]:
    """Takes a row for each unit and a column for each measure. The largest comes first."""
    if not can_tell(len(a), len(b), paired):
        return []
    a, b = (np.where(np.abs(each) < 1e150, each, np.nan) for each in (a, b))
    if paired:
        a, b = (np.where(np.isnan(a + b), np.nan, each) for each in (a, b))
    both = np.vstack([a, b])
    centre = column_means(both)
    spread = np.sqrt(column_means((both - centre) ** 2))
    # The mean of a constant differs in its last digit with the number of steps.
    varying = np.flatnonzero(spread > 1e-12 * np.abs(centre))
    by_series: dict[str, list[Change]] = {}
    for i in varying[differing_columns(a[:, varying], b[:, varying], paired)]:
        size = abs(column_means(b[:, i]) - column_means(a[:, i])) / spread[i]
        if size >= _MIN_SIZE:
            change = Change(measures[i], a[:, i], b[:, i], float(size))
            by_series.setdefault(measures[i].series, []).append(change)
    lines: list[list[Change]] = []
    for own in sorted(by_series.values(), key=lambda own: -max(each.size for each in own)):
        best = _easiest_to_read(own)
        line = next((line for line in lines if any(_together(line[0], c) for c in own)), None)
        if line is None:
            lines.append([best])
        else:
            line.append(best)
    return list(map(_joined, lines))


def _easiest_to_read(changes: list[Change]) -> Change:
    largest = max(change.size for change in changes)
    first = changes[0]
    if first.measure.statistic == "happened" and first.size >= largest / 2:
        return first
    near = [change for change in changes if change.size >= 0.85 * largest]
    statistic = near[0].measure.statistic
    # Of categories, the one that grew.
    alike = [change for change in near if change.measure.statistic == statistic]
    return max(alike, key=lambda change: float(column_means(change.b) - column_means(change.a)))


def _together(one: Change, other: Change) -> bool:
    """Goes by how they vary within the sides, since any two large changes look alike across."""
    x, y = (
        np.nan_to_num(np.concatenate([side - column_means(side) for side in (each.a, each.b)]))
        for each in (one, other)
    )
    return bool(abs(x @ y) > _TOGETHER * np.linalg.norm(x) * np.linalg.norm(y))


def _joined(line: list[Change]) -> Change:
    def rank(change: Change) -> tuple[bool, int]:
        # The share of the steps that a final flag takes up says only that the length has changed.
        kind = change.measure.series.partition("/")[0]
        return change.measure.statistic == "share" and has_length, _TELLING.index(kind)

    has_length = any(change.measure.series == "length" for change in line)
    first, *others = sorted(line, key=rank)
    first.together = [change.measure.series for change in others]
    return first
