"""Finds the episode and the step that show a change best."""

from typing import Any

import numpy as np

from rllib_tools.analysis.compare.measures import Measure
from rllib_tools.analysis.compare.significance import column_means
from rllib_tools.analysis.query.commands import command_for
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.tables.showing import around
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Series, flatten

# These count something, which only the side that has more of it can show.
_COUNTS = ("happened", "share", "ended", "present", "not_finite", "is")


class Candidates:
    """The episodes of one side, with each one's value of a measure."""

    def __init__(self, episodes: Episodes, entries: list[Entry], values: np.ndarray) -> None:
        self.episodes, self.entries, self.values = episodes, entries, values

    def series(self, position: int, measure: Measure) -> Series | None:
        selection = Selection((measure.series,))
        episode = self.episodes.load_one(self.entries[position], Parts.of(selection))
        flat = flatten(episode, selection)
        numbers, texts = flat.numbers.get(measure.series), flat.texts.get(measure.series)
        return texts if isinstance(measure.value, str) else numbers or texts


def evidence(measure: Measure, a: Candidates, b: Candidates, paired: bool) -> dict[str, Any]:
    """With `paired`, the episodes at one position have the same seed."""
    rose = bool(column_means(b.values) > column_means(a.values))
    in_a = measure.statistic in _COUNTS and not rose
    shown, other = (a, b) if in_a else (b, a)
    sign = 1 if rose or in_a else -1
    position = int(np.nanargmax(sign * (shown.values - other.values if paired else shown.values)))
    entry, options = shown.entries[position], []
    step = entry.length
    if measure.statistic not in ("is", "value") and (series := shown.series(position, measure)):
        step = _step(measure, series, other.series(position, measure) if paired else None, sign)
        options = ["--keys", measure.series]
    steps = f"{around(step)[0]}-{min(around(step)[-1], entry.length)}"
    return {
        "side": "a" if in_a else "b",
        "seed": entry.seed,
        "step": step,
        "episode_id": entry.episode_id,
        "other_episode_id": other.entries[position].episode_id if paired else None,
        "command": command_for("show", shown.episodes, entry, *options, "--steps", steps),
    }


def _step(measure: Measure, series: Series, other: Series | None, sign: int) -> int:
    steps, values = series
    if measure.statistic == "present":
        return int(steps[0])
    if measure.statistic in ("happened", "share"):
        return int(steps[np.argmax(values == (1 if measure.value is None else measure.value))])
    finite = np.isfinite(values)
    if measure.statistic == "not_finite":
        return int(steps[np.argmin(finite)])
    steps, values = steps[finite], values[finite]
    if measure.statistic in ("last", "ended"):
        return int(steps[-1])
    if measure.statistic == "mean" and other is not None:
        shared, ours, theirs = np.intersect1d(steps, other.steps, return_indices=True)
        gaps = np.nan_to_num(sign * (values[ours] - other.values[theirs]))
        if gaps.max(initial=0) > 0:
            return int(shared[gaps.argmax()])
    return int(steps[np.argmax({"max": 1, "min": -1}.get(measure.statistic, sign) * values)])
