"""Finds the series that changed between two sides, and splits the return into its terms."""

import dataclasses
import math

import numpy as np

from rllib_tools.analysis.compare.changes import Shift, can_tell, column_means, find_changes
from rllib_tools.analysis.compare.evidence import Candidates, examples
from rllib_tools.analysis.compare.measures import MAX_SERIES, Measure, Measures
from rllib_tools.analysis.compare.result import SECTIONS, Change, Comparison, Contrast, RewardTerm
from rllib_tools.analysis.compare.reward_terms import RewardTerms
from rllib_tools.analysis.compare.sides import Samples, Side
from rllib_tools.analysis.query.metrics import Scores
from rllib_tools.analysis.statistics import TwoSamples
from rllib_tools.episodes.infos import SUCCESS_KEYS
from rllib_tools.episodes.naming import Selection, segment
from rllib_tools.support.arguments import listing

# In each section. Each takes two episodes to be read for its example.
MAX_CHANGES = 20
# These are 0 or 1 for each episode.
_BINARY = ("happened", "ended", "present", "not_finite", "is")


def explain(
    a: Side, b: Side, samples: Samples, selection: Selection, result: Comparison, scores: Scores
) -> Comparison:
    """Returns the comparison with the series that differ, for which all steps are read."""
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
    """Whether it is the metric itself, or the info that `success` comes from."""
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
    """The terms that add up to each episode's return, the one that changed most first."""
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
