"""Finds the recorded episodes that meet a condition, holding one batch of them at a time."""

import functools
import math
from collections.abc import Sequence

from rllib_tools.analysis.query.loading import Loader
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.condition import Condition, Matches
from rllib_tools.analysis.query.where.subjects import Subjects, selection_for
from rllib_tools.analysis.query.where.syntax import FIELDS
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.arguments import suggestion

# For each episode that is picked, the first step that met a condition on steps, if there is one.
Picked = dict[Entry, int | None]


def search(text: str, entries: Sequence[Entry], every: Sequence[Entry], loader: Loader) -> Picked:
    """Picks the entries that meet a condition. Raises if it has a name that none of `every` has."""
    condition = Condition(text)
    judge = functools.partial(_judge, text)
    found: Picked = {}
    selection = selection_for(condition.names, entries)
    for read, (matches, copy) in loader.map(judge, entries, selection, "Searching"):
        condition.learn_from(copy)
        for position in matches.holds.nonzero()[0].tolist():
            step = matches.steps[position]
            found[read[position]] = None if math.isnan(step) else int(step)
    if not condition.is_understood:
        searched = set(entries)
        check_names(condition, [entry for entry in every if entry not in searched], loader)
    if not condition.is_understood:
        raise condition.mistake(names_in(every, loader))
    return found


def step_doubts(text: str, entries: Sequence[Entry], loader: Loader) -> list[str]:
    """Warns if "at some step" and "at every step" would judge an episode differently."""
    condition = Condition(text)
    if not syntax.on_steps(syntax.parse(text)):
        return []
    for subjects in loader.subjects(entries, condition.selection, "Searching"):
        for comparison in condition.doubts(subjects):
            rule = condition.text[comparison.place : comparison.end]
            spellings = syntax.spell_both_meanings(text, comparison)
            return [f"`{rule}` holds at some steps of an episode, and not at others. {spellings}"]
    return []


def unseen_texts(text: str, entries: Sequence[Entry], loader: Loader) -> list[str]:
    """Says so for each text that a series is to equal, and never is. That is often a slip."""
    notes = []
    for comparison in syntax.comparisons(syntax.parse(text)):
        wanted = [each for each in comparison.operands if isinstance(each, str)]
        names = [name for name in comparison.names if name.is_series]
        if wanted and names and comparison.signs == ("==",):
            batches = loader.subjects(entries, selection_for(names), "Searching")
            found = (each for subjects in batches for each in subjects.read(names[0]))
            seen = {value for each in found if each.is_text for value in each.values}
            if wanted[0] not in seen:
                near = suggestion(wanted[0], sorted(seen))
                notes.append(f"{names[0].text} is never {wanted[0]!r}. {near}")
    return notes


def place_of(text: str, entry: Entry, loader: Loader) -> tuple[int | None, list[str]]:
    """The step at which an episode first meets a condition, and the series that it names.

    Of those that a pattern stands for, the ones that meet it come first.
    """
    condition = Condition(text)
    series = [name.text for name in condition.names if name.is_series]
    for subjects in loader.subjects([entry], condition.selection, "Searching") if series else ():
        step = condition.judge(subjects).steps[0]
        first = list(dict.fromkeys([*condition.series_that_hold(subjects), *series]))
        return None if math.isnan(step) else int(step), first
    return None, series


def check_names(condition: Condition, entries: Sequence[Entry], loader: Loader) -> None:
    for subjects in loader.subjects(entries, condition.selection, "Searching"):
        condition.judge(subjects)
        if condition.is_understood:
            return


def names_in(entries: Sequence[Entry], loader: Loader) -> list[str]:
    names: list[str] = []
    for subjects in loader.subjects(spread(entries), Selection(), "Searching"):
        assert subjects.batch is not None
        flat = subjects.batch.flat
        names += [*flat.numbers, *flat.texts, *subjects.of_agents()]
        names += [f"{name}/0" for name in flat.left_out]
        for episode in subjects.batch.episodes:
            names += [field for field in FIELDS if getattr(episode, field) is not None]
    return list(dict.fromkeys(names))


def spread(entries: Sequence[Entry], count: int = 50) -> Sequence[Entry]:
    return entries[:: math.ceil(len(entries) / count)]


def _judge(text: str, subjects: Subjects) -> tuple[Matches, Condition]:
    """May run in another process, so it also returns the condition with the names it has met."""
    condition = Condition(text)
    return condition.judge(subjects), condition
