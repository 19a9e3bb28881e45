"""Picks the two sides of a comparison."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

from rllib_tools.analysis import text
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.tables.groups import Group, group_runs
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.checks import listing
from rllib_tools.support.paths import describe as describe_path

# What counts once in a statistic: one episode, or all of one run.
Unit = list[Entry]


@dataclass(frozen=True)
class Side:
    """One evaluation, or one of each run of a group."""

    episodes: Episodes
    group: Group

    @classmethod
    def of_evaluation(cls, episodes: Episodes, entries: list[Entry]) -> "Side":
        trial = episodes.trial_of(entries[0])
        return cls(episodes, Group(trial, None, {trial: entries}))

    @property
    def entries(self) -> list[Entry]:
        return [entry for own in self.group.runs.values() for entry in own]

    @property
    def iteration(self) -> int | None:
        """None if its runs differ in that."""
        iterations = {entry.iteration for entry in self.entries}
        return iterations.pop() if len(iterations) == 1 else None

    def name(self, *, with_path: bool) -> str:
        own = f"{self.group.name} at iteration {text.span(self.group.iterations())}"
        return f"{describe_path(self.episodes.path)}: {own}" if with_path else own

    def by_seed(self) -> dict[object, Unit]:
        entries = self.entries
        counts = Counter(entry.seed for entry in entries)
        return {e.seed: [e] for e in entries if e.seed is not None and counts[e.seed] == 1}

    def by_run(self) -> dict[object, Unit]:
        return {(trial, own[0].run_id): own for trial, own in self.group.runs.items()}


@dataclass(frozen=True)
class Samples:
    """The units of two sides. If they are paired, those at one position belong together."""

    a: list[Unit]
    b: list[Unit]
    paired: bool
    over_runs: bool

    @classmethod
    def of(cls, a: Side, b: Side) -> "Samples":
        over_runs = max(len(a.group.runs), len(b.group.runs)) > 1
        one, other = (side.by_run() if over_runs else side.by_seed() for side in (a, b))
        if shared := [key for key in one if key in other]:
            return cls(
                [one[key] for key in shared], [other[key] for key in shared], True, over_runs
            )
        if over_runs:
            return cls(list(one.values()), list(other.values()), False, True)
        return cls([[e] for e in a.entries], [[e] for e in b.entries], False, False)


def refuse_incidents(*opened: Episodes | None) -> None:
    if any(episodes and episodes.incidents for episodes in opened):
        raise ValueError(
            "Incidents are no sample of a policy's episodes, so they are not compared. "
            "See them with `ls --incidents`."
        )


def pick_sides(first: Episodes, second: Episodes | None, pick: Query) -> tuple[Side, Side]:
    """Two paths, trials or groups meet at their last iteration. One's first meets its last."""
    refuse_incidents(first, second)
    if len(pick.trials) > 2 or len(pick.iterations) > 2:
        raise ValueError("compare takes --trial or --iteration twice at most.")
    trials = [list(pick.trials[:1]), list(pick.trials[-1:])]
    is_one = second is None and len(pick.trials) < 2
    if is_one and not pick.trials and (two := _only_two(first, pick)):
        trials, is_one = two, False
    iterations = list(pick.iterations) or (["first", "last"] if is_one else ["last"])
    if is_one and len(iterations) == 1:
        iterations.append("last")
    a, b = (
        _side(episodes, dataclasses.replace(pick, trials=trials[i], iterations=[iterations[i]]))
        for episodes, i in ((first, 0), (second or first, -1))
    )
    if a.entries == b.entries:
        raise ValueError(
            f"Both sides are iteration {a.iteration}. Give --iteration or --trial twice."
        )
    return a, b


def _only_two(episodes: Episodes, pick: Query) -> list[list[str]] | None:
    """The trials of each side, where a path holds just two trials or two groups."""
    groups = group_runs(episodes, episodes.pick(dataclasses.replace(pick, where=None)))
    trials = [[trial] for group in groups for trial in group.runs]
    choices = (trials, [list(group.runs) for group in groups])
    return next((choice for choice in choices if len(choice) == 2), None)


def _side(episodes: Episodes, pick: Query) -> Side:
    entries = episodes.pick(pick)
    found, groups = episodes.evaluations(entries), group_runs(episodes, entries)
    if len(found) == 1:
        return Side.of_evaluation(episodes, entries)
    if len(groups) > 1:
        raise ValueError(
            "Each side must be one evaluation, or runs that differ only in their seed, and these "
            f"fit: {listing((group.name for group in groups), 6)}. Give two of them as --trial."
        )
    if len(found) > len(groups[0].runs):
        raise ValueError(
            f"Each side must be one evaluation, and {len(found)} fit: "
            f"{listing((f'{t} at {i}' for t, i in found), 6)}. Add --trial or --iteration."
        )
    return Side(episodes, groups[0])
