"""Compares two checkpoints under each condition that `evaluate --vary` has played."""

import dataclasses

from rllib_tools.analysis.compare import wording
from rllib_tools.analysis.compare.comparison import compare
from rllib_tools.analysis.compare.result import ComparisonByCondition
from rllib_tools.analysis.compare.sides import pick_sides
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.runs.names import Label
from rllib_tools.support.checks import listing
from rllib_tools.support.paths import describe


def compare_by_condition(
    first: Episodes, second: Episodes | None, pick: Query, *, judges_success: bool
) -> ComparisonByCondition | None:
    """None unless each side is a checkpoint that was played under some conditions."""
    names = list(pick.trials) or _default_names(first, second)
    if len(names) == 1 and second is not None:
        names *= 2
    if len(names) != 2:
        return None
    ours, theirs = _labels_of(first, names[0]), _labels_of(second or first, names[1])
    if not ours or not theirs or (not pick.trials and len(ours) == len(theirs) == 1):
        return None
    shared = [condition for condition in ours if condition in theirs]
    if not shared:
        raise ValueError(
            f"The two sides share no condition: A has {listing(ours, 6)}, and B has "
            f"{listing(theirs, 6)}. To compare two of them, give their whole labels as --trial."
        )
    comparisons = {}
    for condition in shared:
        trials = [ours[condition], theirs[condition]]
        a, b = pick_sides(first, second, dataclasses.replace(pick, trials=trials))
        comparisons[condition] = compare(a, b, None, len(shared), judges_success=judges_success)
    unmatched = [
        label
        for own in (ours, theirs)
        for condition, label in own.items()
        if condition not in shared
    ]
    paths = [describe(each.path) for each in (first, second) if each is not None]
    return ComparisonByCondition(
        a=names[0] or paths[0],
        b=names[1] or paths[-1],
        conditions=comparisons,
        unmatched=tuple(unmatched),
        describe=wording.describe,
    )


def _labels(episodes: Episodes, has_name: bool = True) -> dict[str, Label]:
    """The labels under a path with their parts, in the order in which they were played."""
    labelled = {entry.label: entry for entry in episodes.stored if entry.label}
    in_order = sorted(labelled.values(), key=lambda entry: entry.written_at or "")
    return {entry.label: Label.of(entry, has_name=has_name) for entry in in_order}


def _default_names(first: Episodes, second: Episodes | None) -> list[str]:
    """The two checkpoints of one path. Two paths of one checkpoint each need no names."""
    if second is not None:
        return ["", ""]
    return list(dict.fromkeys(label.checkpoint for label in _labels(first).values()))


def _labels_of(episodes: Episodes, checkpoint: str) -> dict[str, str]:
    """A checkpoint's labels by their condition. Empty if its name is itself a label."""
    labels = _labels(episodes, has_name=bool(checkpoint))
    if checkpoint in labels:
        return {}
    return {own.condition: label for label, own in labels.items() if own.checkpoint == checkpoint}
