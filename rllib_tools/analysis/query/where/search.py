"""Finds the recorded episodes that meet a condition, holding one batch of them at a time."""

import math
from collections.abc import Callable, Iterator, Sequence

from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.query.where.subjects import Subjects
from rllib_tools.analysis.query.where.syntax import FIELDS
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.joined import JoinedEpisodes

Batches = Callable[[Sequence[Entry], Selection, str], Iterator[tuple[list[Entry], JoinedEpisodes]]]
# For each episode that is picked, the first step that met a condition on steps, if there is one.
Picked = dict[Entry, int | None]

_NUM_SAMPLES = 50


def subjects_of(
    entries: Sequence[Entry], selection: Selection | None, batches: Batches
) -> Iterator[Subjects]:
    if selection is None:
        yield Subjects(entries)
    else:
        yield from (Subjects(*each) for each in batches(entries, selection, "Searching"))


def search(text: str, entries: Sequence[Entry], every: Sequence[Entry], batches: Batches) -> Picked:
    """Raises if a name is in none of `every`, of which `entries` are a part."""
    condition, found = Condition(text), {}
    for subjects in subjects_of(entries, condition.selection, batches):
        holds, steps = (each.tolist() for each in condition.judge(subjects))
        for entry, met, step in zip(subjects.entries, holds, steps, strict=True):
            if met:
                found[entry] = None if math.isnan(step) else int(step)
    if not condition.is_understood and (others := set(every).difference(entries)):
        for subjects in subjects_of(
            [e for e in every if e in others], condition.selection, batches
        ):
            condition.judge(subjects)
            if condition.is_understood:
                break
    if not condition.is_understood:
        raise condition.mistake(names_in(every, batches))
    return found


def names_in(entries: Sequence[Entry], batches: Batches) -> list[str]:
    """The names that a sample of these episodes has."""
    names: dict[str, None] = {}
    sample = entries[:: math.ceil(len(entries) / _NUM_SAMPLES)]
    for subjects in subjects_of(sample, Selection(), batches):
        assert subjects.batch is not None
        flat, episodes = subjects.batch.flat, subjects.batch.episodes
        names |= dict.fromkeys([*flat.numbers, *flat.texts, *subjects.agent_returns()])
        names |= dict.fromkeys(f"{name}/0" for name in flat.left_out)
        names |= {f: None for f in FIELDS if any(getattr(e, f) is not None for e in episodes)}
    return list(names)
