"""What else moved between two sides, and how the difference in return splits up."""

import dataclasses
import math
from typing import Any

import numpy as np

from rllib_tools.analysis import statistics
from rllib_tools.analysis.compare import significance
from rllib_tools.analysis.compare.changes import Change, find_changes
from rllib_tools.analysis.compare.evidence import Candidates, evidence
from rllib_tools.analysis.compare.measures import MAX_SERIES, Measures
from rllib_tools.analysis.compare.reward_terms import RewardTerms
from rllib_tools.analysis.compare.sides import Samples, Side, Unit
from rllib_tools.episodes.naming import Selection, segment
from rllib_tools.support.checks import listing

MAX_CHANGES = 5
NOTHING: dict[str, Any] = {
    "changes": None,
    "num_more_changes": 0,
    "reward_terms": [],
    "notes": [],
}


def explain(a: Side, b: Side, samples: Samples, selection: Selection) -> dict[str, Any]:
    entries = [[entry for unit in units for entry in unit] for units in (samples.a, samples.b)]
    measures, player = Measures([*entries[0], *entries[1]]), a.episodes.player
    reward = f"reward/{segment(player.name)}/step" if player else "reward/step"
    terms = RewardTerms(reward, len(measures.rows))
    notes: dict[str, str] = {}
    if selection.keys is not None:
        selection = dataclasses.replace(selection, keys=(*selection.keys, "reward/*"))
    for side, own in zip((a, b), entries, strict=True):
        for read, batch in side.episodes.batches(own, selection, "Comparing series"):
            measures.add(read, batch)
            terms.add(batch, [measures.rows[entry] for entry in read])
            notes |= batch.flat.complaints
            if batch.flat.left_out:
                names = listing(batch.flat.left_out, 5)
                notes["wide"] = (
                    f"Images and wide arrays are tried only if --keys names them: {names}."
                )
    if not measures.is_complete:
        notes["many"] = f"Only the first {MAX_SERIES:,} series were tried. Pick some with --keys."
    if not significance.can_tell(len(samples.a), len(samples.b), samples.paired):
        notes["few"] = (
            f"With so few {'runs' if samples.over_runs else 'episodes'}, no change can be clear."
        )

    def by_unit(table: np.ndarray, units: list[Unit]) -> np.ndarray:
        rows = ([measures.rows[entry] for entry in unit] for unit in units)
        return np.array([significance.column_means(table[own]) for own in rows])

    columns = measures.columns()
    table = np.transpose(list(columns.values()))
    found = find_changes(
        list(columns), by_unit(table, samples.a), by_unit(table, samples.b), samples.paired
    )

    def describe(change: Change) -> dict[str, Any]:
        values = columns[change.measure]
        one, other = (
            Candidates(side.episodes, own, values[[measures.rows[entry] for entry in own]])
            for side, own in zip((a, b), entries, strict=True)
        )
        return {
            **change.measure._asdict(),
            **difference(change.a, change.b, samples.paired),
            "together_with": change.together,
            "example": evidence(
                change.measure, one, other, samples.paired and not samples.over_runs
            ),
        }

    paid = terms.terms()
    returns = [entry.episode_return for entry in measures.rows]
    scale = max(map(abs, returns))
    if not math.isfinite(scale) or not np.allclose(sum(paid.values()), returns, atol=1e-4 * scale):
        paid = {}
    split = [
        {
            "series": name,
            **difference(by_unit(own, samples.a), by_unit(own, samples.b), samples.paired),
        }
        for name, own in paid.items()
    ]
    return {
        "changes": list(map(describe, found[:MAX_CHANGES])),
        "num_more_changes": len(found[MAX_CHANGES:]),
        "reward_terms": sorted(split, key=lambda term: -abs(term["difference"])),
        "notes": list(notes.values()),
    }


def difference(a: np.ndarray, b: np.ndarray, paired: bool) -> dict[str, Any]:
    """Leaves out the units that lack a value, which paired sides must lack together."""
    before, after = (each[~np.isnan(each)] for each in (a, b))
    return {
        "a": float(before.mean()),
        "b": float(after.mean()),
        "difference": float(after.mean() - before.mean()),
        "interval": statistics.TwoSamples(before, after, paired).interval(),
    }
