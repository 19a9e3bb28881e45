"""Finds the episode and the step that show a change best."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rllib_tools.analysis.compare.changes import column_means
from rllib_tools.analysis.compare.measures import Measure
from rllib_tools.analysis.compare.result import Example
from rllib_tools.analysis.query.commands import command_for
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.tables.showing import around
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Flat, flatten


@dataclass(frozen=True)
class Candidates:
    """The episodes of one side."""

    side: str
    episodes: Episodes
    entries: list[Entry]
    goodness: np.ndarray  # how well each did, with higher as better
    values: dict[Measure, np.ndarray]  # each one's value of each measure


@dataclass(frozen=True)
class _Choice:
    """The episode to show, and one of the other side to hold it against."""

    measure: Measure
    side: Candidates
    shown: Entry
    other: Entry
    sign: int  # 1 if the shown side has more of the measure, and else -1


def examples(a: Candidates, b: Candidates, worse: str | None, paired: bool) -> list[Example]:
    """An example for each of the candidates' measures.

    `worse` is the side to show, if one is clearly worse. With `paired`, the episodes at one
    position have the same seed.
    """
    choices = [_choose(measure, a, b, worse, paired) for measure in a.values]
    by_step = _read_by_step(choices, a.episodes)
    found = []
    for choice in choices:
        measure, entry = choice.measure, choice.shown
        step, options = entry.length, []
        if measure.has_steps:
            step = _step(choice, by_step[measure, entry], by_step[measure, choice.other])
            options = ["--keys", measure.series]
        steps = around(step)
        options += ["--steps", f"{steps[0]}-{min(steps[-1], entry.length)}"]
        found.append(
            Example(
                side=choice.side.side,
                seed=entry.seed,
                step=step,
                episode_id=entry.episode_id,
                other_episode_id=choice.other.episode_id if paired else None,
                command=command_for("show", choice.side.episodes, entry, *options),
            )
        )
    return found


def _choose(
    measure: Measure, a: Candidates, b: Candidates, worse: str | None, paired: bool
) -> _Choice:
    rose = bool(column_means(b.values[measure]) > column_means(a.values[measure]))
    # Where neither is worse, an event is best seen on the side that has more of it.
    shows_a = worse == "a" or (worse is None and measure.is_count and not rose)
    shown, other = (a, b) if shows_a else (b, a)
    sign = 1 if rose != shows_a else -1
    ours, theirs = shown.values[measure], other.values[measure]
    if paired:
        partners = np.arange(len(ours))
    else:
        typical = np.nanargmin(np.abs(theirs - np.nanmedian(theirs)))
        partners = np.full(len(ours), typical)
    gaps = np.nan_to_num(sign * (ours - theirs[partners]), nan=-np.inf)
    did_worse = (gaps > 0) & (shown.goodness < other.goodness[partners])
    if worse is not None and did_worse.any():
        gaps = np.where(did_worse, gaps, -np.inf)
    position = int(gaps.argmax())
    return _Choice(measure, shown, shown.entries[position], other.entries[partners[position]], sign)


def _read_by_step(
    choices: Sequence[_Choice], episodes: Episodes
) -> dict[tuple[Measure, Entry], np.ndarray]:
    """Reads all chosen episodes in one pass."""
    wanted: dict[Entry, list[Measure]] = defaultdict(list)
    for choice in choices:
        if choice.measure.has_steps:
            wanted[choice.shown].append(choice.measure)
            wanted[choice.other].append(choice.measure)
    entries = sorted(wanted, key=lambda entry: (entry.file.path, entry.offset))
    parts = Parts.of(Selection(tuple(m.series for own in wanted.values() for m in own)))
    found = {}
    for entry, episode in zip(entries, episodes.load_each(entries, parts=parts), strict=True):
        flat = flatten(episode, Selection(tuple(measure.series for measure in wanted[entry])))
        for measure in wanted[entry]:
            found[measure, entry] = _by_step(measure, flat, entry.length)
    return found


def _by_step(measure: Measure, flat: Flat, length: int) -> np.ndarray:
    """For each step, 1 where the event happens, or the series' value, which is NaN if absent."""
    result = np.full(length + 1, 0.0 if measure.is_count else np.nan)
    numbers, texts = flat.numbers.get(measure.series), flat.texts.get(measure.series)
    if measure.statistic == "present":
        for series in filter(None, (numbers, texts)):
            result[series.steps] = 1
        return result
    own = texts if isinstance(measure.value, str) else numbers
    if own is None:
        return result
    steps, values = own
    if measure.statistic == "not_finite":
        result[steps] = ~np.isfinite(values)
    elif measure.is_count:
        result[steps] = values == (1 if measure.value is None else measure.value)
    else:
        result[steps] = np.where(np.isfinite(values), values, np.nan)
    return result


def _step(choice: _Choice, ours: np.ndarray, theirs: np.ndarray) -> int:
    """A step of the shown episode at which it differs from the other, as its side does."""
    statistic = choice.measure.statistic
    count = min(len(ours), len(theirs))
    gaps = np.nan_to_num(choice.sign * (ours[:count] - theirs[:count]))
    telling = None
    if statistic in ("last", "ended"):
        telling = count - 1
    elif statistic in ("max", "min"):
        direction = 1 if statistic == "max" else -1
        holder = ours if direction == choice.sign else theirs
        telling = int(np.nan_to_num(direction * holder, nan=-np.inf).argmax())
        # An extreme that comes after the other's end, and is far beyond all that they share.
        if holder is ours and telling >= count:
            beyond = direction * ours[telling] - np.nanmax(direction * theirs)
            if beyond > 4 * gaps.max():
                return telling
    if telling is not None and telling < count and gaps[telling] > 0:
        return telling
    if gaps.max() > 0:
        return _start_of_longest_run(gaps > 0) if choice.measure.is_count else int(gaps.argmax())
    # They differ only from where one of them has ended.
    rest = np.nan_to_num(choice.sign * ours[count:], nan=-np.inf)
    return count + int(rest.argmax()) if len(rest) else count - 1


def _start_of_longest_run(flags: np.ndarray) -> int:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    return int(starts[(stops - starts).argmax()])
