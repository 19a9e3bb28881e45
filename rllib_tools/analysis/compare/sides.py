"""Picks the two sides of a comparison."""

import dataclasses
import functools
import shlex
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.query.commands import format_seeds
from rllib_tools.analysis.query.copies import without_copies
from rllib_tools.analysis.query.metrics import Scores
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.statistics import TwoSamples
from rllib_tools.analysis.tables.groups import ALL_RUNS, Group, group_runs
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.arguments import listing
from rllib_tools.support.paths import describe as describe_path

# What counts once in a statistic: one episode, or all of one run.
Unit = list[Entry]


@dataclass(frozen=True)
class Side:
    """One evaluation, or one of each run of a group."""

    episodes: Episodes
    group: Group
    picked_by: str | None = None  # the option that left only some episodes, if one did

    @classmethod
    def of_evaluation(
        cls, episodes: Episodes, entries: list[Entry], picked_by: str | None = None
    ) -> "Side":
        trial = episodes.trial_of(entries[0])
        return cls(episodes, Group(trial, None, {trial: entries}), picked_by)

    @property
    def entries(self) -> list[Entry]:
        return self.group.entries

    @property
    def iteration(self) -> int | None:
        """Its iteration, or None if its runs are at different ones."""
        iterations = {entry.iteration for entry in self.entries}
        return iterations.pop() if len(iterations) == 1 else None

    @functools.cached_property
    def starts(self) -> dict[Entry, Hashable]:
        """Each episode's seed, or else its generator's state, for those that have either."""
        starts: dict[Entry, Hashable] = {e: e.seed for e in self.entries if e.seed is not None}
        # Only `evaluate --starts` begins an evaluation's episode from a generator.
        others = [entry for entry in self.entries if entry.seed is None and entry.label]
        for entry, episode in self.episodes.loader.load(others, None, SUMMARY):
            if episode.rng_state:
                starts[entry] = fingerprint(episode.rng_state)
        return starts

    def name(self, *, with_path: bool) -> str:
        own = f"{self.group.name} at iteration {text.span(self.group.iterations())}"
        return f"{describe_path(self.episodes.path)}: {own}" if with_path else own

    def units(self, counted: Collection[Entry], by_run: bool) -> dict[object, Unit]:
        """Its counted episodes as units, keyed by run or by start for pairing."""
        if by_run:
            runs = {
                (trial, own[0].run_id): [entry for entry in own if entry in counted]
                for trial, own in self.group.runs.items()
            }
            return {key: own for key, own in runs.items() if own}
        entries = [entry for entry in self.entries if entry in counted]
        uses = Counter(map(self.starts.get, entries))
        units: dict[object, Unit] = {}
        for entry in entries:
            has_own_start = entry in self.starts and uses[self.starts[entry]] == 1
            units[self.starts[entry] if has_own_start else entry] = [entry]
        return units


@dataclass(frozen=True)
class Samples:
    """The units of two sides. If they are paired, those at one position belong together."""

    a: list[Unit]
    b: list[Unit]
    paired: bool
    over_runs: bool
    num_copies: int  # the episodes that are left out as copies of others

    @classmethod
    def of(cls, a: Side, b: Side, scores: Scores) -> "Samples":
        """Pairs the sides by seed or by run. If any units pair, the others are left out."""
        over_runs = max(len(a.group.runs), len(b.group.runs)) > 1
        distinct = without_copies([(side.episodes.copies, side.entries) for side in (a, b)])
        one, other = (
            side.units(scores.values.keys() & own, over_runs)
            for side, own in zip((a, b), distinct, strict=True)
        )
        num_copies = len(a.entries) + len(b.entries) - sum(map(len, distinct))
        for name, units in (("A", one), ("B", other)):
            if not units:
                raise ValueError(f"No episode of {name} has {scores.metric.text}.")
        shared = [key for key in one if key in other]
        if shared:
            one, other = ({key: units[key] for key in shared} for units in (one, other))
        return cls(list(one.values()), list(other.values()), bool(shared), over_runs, num_copies)

    @property
    def paired_by_seed(self) -> bool:
        return self.paired and not self.over_runs

    @property
    def entries(self) -> list[Entry]:
        return [*self.entries_of("a"), *self.entries_of("b")]

    def entries_of(self, side: str) -> list[Entry]:
        return [entry for unit in getattr(self, side) for entry in unit]

    def values(self, scores: Scores) -> TwoSamples:
        a = np.array([statistics.mean(scores.of(unit)) for unit in self.a])
        b = np.array([statistics.mean(scores.of(unit)) for unit in self.b])
        if self.over_runs:
            return TwoSamples(a, b, self.paired)
        is_rate = scores.metric.text == "success" and all(0 <= value <= 1 for value in (*a, *b))
        return TwoSamples(a, b, self.paired, scores.is_share, is_rate)


def compare_command(a: Side, b: Side) -> str:
    words = [describe_path(a.episodes.path)]
    if a.episodes is not b.episodes:
        words.append(describe_path(b.episodes.path))
    names = dict.fromkeys(side.group.name for side in (a, b))
    if ALL_RUNS not in names:
        words += [word for name in names for word in ("--trial", name)]
    if not all(entry.label for entry in (a.entries[0], b.entries[0])):
        for side in (a, b):
            words += ["--iteration", "last" if side.iteration is None else str(side.iteration)]
    if a.episodes.player:
        words += a.episodes.player.options
    return shlex.join(["rllib-tools", "compare", *words])


def export_command(side: Side, seeds: Sequence[int | None]) -> str | None:
    known = [seed for seed in seeds if seed is not None]
    if not known or len(known) < len(seeds):
        return None
    words = [describe_path(side.episodes.path), "--trial", side.episodes.trial_of(side.entries[0])]
    if not side.entries[0].label and side.iteration is not None:
        words += ["--iteration", str(side.iteration)]
    words += ["--seed", format_seeds(known), "--to", "jsonl", "-o", "worse.jsonl"]
    return shlex.join(["rllib-tools", "export", *words])


def refuse_incidents(*opened: Episodes | None) -> None:
    if any(episodes and episodes.incidents for episodes in opened):
        raise ValueError(
            "Incidents are no sample of a policy's episodes, so they are not compared. "
            "See them with `ls --incidents`."
        )


def pick_sides(first: Episodes, second: Episodes | None, pick: Query) -> tuple[Side, Side]:
    """The sides that the options name, in one path or in two.

    Two paths, trials or groups meet at their last iteration. One's first meets its last.
    """
    refuse_incidents(first, second)
    if len(pick.trials) > 2 or len(pick.iterations) > 2:
        raise ValueError("compare takes --trial or --iteration twice at most.")
    trials = [list(pick.trials[:1]), list(pick.trials[-1:])]
    is_one = second is None and len(pick.trials) < 2
    if is_one and not pick.trials and (two := _only_two(first, pick)):
        trials, is_one = two, False
    iterations = list(pick.iterations) or ["first" if is_one else "last"]
    if is_one and len(iterations) == 1:
        iterations.append("last")
    a = _side(first, dataclasses.replace(pick, trials=trials[0], iterations=iterations[:1]))
    b = _side(
        second or first, dataclasses.replace(pick, trials=trials[1], iterations=iterations[-1:])
    )
    if a.entries == b.entries:
        raise ValueError(
            f"Both sides are iteration {a.iteration}. Give --iteration or --trial twice."
        )
    return a, b


def _only_two(episodes: Episodes, pick: Query) -> list[list[str]] | None:
    """The trials of each side, where a path holds just two trials or two groups."""
    entries = episodes.pick(dataclasses.replace(pick, where=None))
    if all(entry.label for entry in entries):  # A is the one that `evaluate` was given first
        entries.sort(key=lambda entry: entry.written_at or "")
    groups = group_runs(episodes, entries)
    trials = [[trial] for group in groups for trial in group.runs]
    choices = (trials, [list(group.runs) for group in groups])
    return next((choice for choice in choices if len(choice) == 2), None)


def _side(episodes: Episodes, pick: Query) -> Side:
    entries = episodes.pick(pick)
    found, groups = episodes.evaluations(entries), group_runs(episodes, entries)
    if len(found) == 1:
        return Side.of_evaluation(episodes, entries, pick.picked_by)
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
    return Side(episodes, groups[0], pick.picked_by)
