"""Finds the series that changed between two sides, an example of each, and the reward's terms."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rllib_tools.analysis.compare.changes import Shift, can_tell, column_means, find_changes
from rllib_tools.analysis.compare.measures import MAX_SERIES, Measure, Measures
from rllib_tools.analysis.compare.result import (
    SECTIONS,
    Change,
    Comparison,
    Contrast,
    Example,
    RewardTerm,
)
from rllib_tools.analysis.compare.reward_terms import RewardTerms
from rllib_tools.analysis.compare.sides import Samples, Side
from rllib_tools.analysis.query.commands import command_for
from rllib_tools.analysis.query.metrics import Scores
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.statistics import TwoSamples
from rllib_tools.analysis.tables.showing import around
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.infos import SUCCESS_KEYS
from rllib_tools.episodes.naming import Selection, segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Flat, flatten
from rllib_tools.support.arguments import listing

# In each section. Each takes two episodes to be read for its example.
MAX_CHANGES = 20
# These are 0 or 1 for each episode.
_BINARY = ("happened", "ended", "present", "not_finite", "is")


def explain(
    a: Side, b: Side, samples: Samples, selection: Selection, result: Comparison, scores: Scores
) -> Comparison:
    measures, terms, notes = _read_steps(a, samples, selection)
    if not can_tell(len(samples.a), len(samples.b), samples.paired):
        units = "runs" if samples.over_runs else "episodes"
        notes.append(f"With so few {units}, no change can be clear.")
    columns = {
        measure: column
        for measure, column in measures.columns().items()
        if not _is_told_already(measure, result)
    }
    before, after = _by_unit(np.transpose(list(columns.values())), samples, measures)
    found = find_changes(list(columns), before, after, samples.paired, measures.step_spreads())
    kept = []
    for section in SECTIONS:
        own = [shift for shift in found if shift.measure.section == section]
        own.sort(key=lambda shift: shift.measure.series != "ending")
        kept += own[:MAX_CHANGES]

    def candidates(name: str, side: Side) -> Candidates:
        entries = samples.entries_of(name)
        rows = [measures.rows[entry] for entry in entries]
        values = {shift.measure: columns[shift.measure][rows] for shift in kept}
        goodness = np.array(list(map(scores.goodness, entries)))
        return Candidates(name, side.episodes, entries, goodness, values)

    shown = examples(
        candidates("a", a), candidates("b", b), _worse_side(result), samples.paired_by_seed
    )
    changes = [
        Change(
            **vars(_contrast(shift, samples)),
            series=shift.measure.series,
            statistic=shift.measure.statistic,
            value=shift.measure.value,
            section=shift.measure.section,
            together_with=tuple(shift.together),
            example=example,
        )
        for shift, example in zip(kept, shown, strict=True)
    ]
    return dataclasses.replace(
        result,
        changes=tuple(changes),
        num_more_changes=len(found) - len(kept),
        reward_terms=_reward_terms(terms, samples, measures),
        notes=(*result.notes, *notes),
    )


def _read_steps(
    a: Side, samples: Samples, selection: Selection
) -> tuple[Measures, RewardTerms, list[str]]:
    """Goes through the steps of both sides once. Also says what could not be tried."""
    measures, player = Measures(samples.entries), a.episodes.player
    reward = f"reward/{segment(player.name)}/step" if player else "reward/step"
    terms = RewardTerms(reward, len(measures.rows))
    notes: dict[str, str] = {}
    if selection.keys is not None:
        selection = dataclasses.replace(selection, keys=(*selection.keys, "reward/*"))
    for side in "ab":
        entries = samples.entries_of(side)
        is_read = False
        for read, batch in a.episodes.loader.batches(entries, selection, "Comparing series"):
            is_read = True
            measures.add(read, batch)
            terms.add(batch, [measures.rows[entry] for entry in read])
            notes |= batch.flat.complaints
            if batch.flat.left_out:
                names = listing(batch.flat.left_out, 5)
                notes["wide"] = (
                    f"Images and wide arrays are tried only if --keys names them: {names}."
                )
        if not is_read:
            raise ValueError("One side has no episode that can be read.")
    if not measures.is_complete:
        notes["many"] = f"Only the first {MAX_SERIES:,} series were tried. Pick some with --keys."
    return measures, terms, list(notes.values())


def _is_told_already(measure: Measure, result: Comparison) -> bool:
    is_success = measure.group == "info" and measure.series.split("/")[-1] in SUCCESS_KEYS
    return (is_success and result.success is not None) or measure.series == result.metric.text


def _worse_side(result: Comparison) -> str | None:
    """The side that is clearly worse, if one is. Success says more than the return does."""
    gain = result.metric.sign * result.scores.clear_sign
    if result.metric.is_return and result.success is not None:
        gain = result.success.clear_sign or gain
    return {1: "a", -1: "b"}.get(gain)


def _by_unit(
    table: np.ndarray, samples: Samples, measures: Measures
) -> tuple[np.ndarray, np.ndarray]:
    """Turns a row for each episode into a table for each side, with a row for each unit."""
    a, b = (
        np.array([column_means(table[[measures.rows[e] for e in u]]) for u in units])
        for units in (samples.a, samples.b)
    )
    return a, b


def _contrast(shift: Shift, samples: Samples) -> Contrast:
    """Leaves out the units that lack a value, which paired sides lack together."""
    is_share = shift.measure.statistic in _BINARY and not samples.over_runs
    a, b = shift.a[~np.isnan(shift.a)], shift.b[~np.isnan(shift.b)]
    return Contrast.of(TwoSamples(a, b, samples.paired, is_share))


def _reward_terms(
    terms: RewardTerms, samples: Samples, measures: Measures
) -> tuple[RewardTerm, ...]:
    paid = terms.terms()
    returns = [entry.episode_return for entry in measures.rows]
    scale = max(map(abs, returns))
    if not math.isfinite(scale) or not np.allclose(sum(paid.values()), returns, atol=1e-4 * scale):
        return ()
    found = []
    for name, sums in paid.items():
        contrast = Contrast.of(TwoSamples(*_by_unit(sums, samples, measures), samples.paired))
        found.append(RewardTerm(**vars(contrast), series=name))
    return tuple(sorted(found, key=lambda term: -abs(term.difference)))


@dataclass(frozen=True)
class Candidates:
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
