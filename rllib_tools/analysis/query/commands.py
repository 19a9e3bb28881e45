"""The words of the command line: commands that open an episode, and seeds such as 3,17,40-49."""

import itertools
import re
import shlex
from collections.abc import Iterable

from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.paths import describe

MAX_SEEDS = 1_000_000
_SEED_OR_RANGE = re.compile(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", re.ASCII)
_PICKING = ("trials", "iterations", "filters", "extremes", "incidents")


def command_for(verb: str, episodes: Episodes, entry: Entry, *more: str) -> str:
    """A command that opens this episode, with its id shortened if that is still unique."""
    options = options_for(episodes, entry)
    own = entry.episode_id
    if own is not None:
        alike = sum((other.episode_id or "").startswith(own[:8]) for other in episodes.stored)
        options[-1] = own[:8] if alike == 1 else own
    return shlex.join(["rllib-tools", verb, describe(episodes.path), *options, *more])


def options_for(episodes: Episodes, entry: Entry) -> list[str]:
    incidents = ["--incidents"] if episodes.incidents else []
    if entry.episode_id is not None:
        return [*incidents, "--id", entry.episode_id]
    options = [*incidents, "--trial", episodes.trial_of(entry)]
    for flag, value in (("--iteration", entry.iteration), ("--seed", entry.seed)):
        if value is not None:
            options += [flag, str(value)]
    return options


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        found = _SEED_OR_RANGE.fullmatch(part)
        first, last = map(int, found.groups(default=found[1])) if found else (0, -1)
        if last < first:
            raise ValueError(f"Write seeds as 3,17,40-49. {part.strip()!r} is no seed or range.")
        if len(seeds) + last - first >= MAX_SEEDS:
            raise ValueError(f"A list can have {MAX_SEEDS:,} seeds at most. Give fewer.")
        seeds += range(first, last + 1)
    return seeds


def format_seeds(seeds: Iterable[int]) -> str:
    ranges: list[list[int]] = []
    for seed in sorted(set(seeds)):
        if ranges and ranges[-1][1] == seed - 1:
            ranges[-1][1] = seed
        else:
            ranges.append([seed, seed])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)


def typed_options(pick: Query, selection: Selection) -> dict[str, str]:
    """The options in groups, of which each command that the page offers takes some."""
    seeds = [format_seeds(pick.seeds)] if pick.seeds else []
    where = [] if pick.where is None else [pick.where]
    extremes = ["--best"] * bool(pick.best) + ["--worst"] * bool(pick.worst)
    count = max(pick.best, pick.worst)
    groups = {
        "trials": _repeated("--trial", pick.trials),
        "iterations": _repeated("--iteration", itertools.chain(*map(_spans, pick.iterations))),
        "filters": _repeated("--id", pick.ids)
        + _repeated("--seed", seeds)
        + _repeated("--where", where),
        "extremes": [*extremes, "--count", str(count)] if count > 1 else extremes,
        "incidents": ["--incidents"] * pick.incidents,
        "player": pick.player.options if pick.player else [],
        "metric": pick.metric.options,
        "keys": _repeated("--keys", selection.keys or ()),
        "exclude": _repeated("--exclude", selection.exclude or ()),
    }
    return {name: shlex.join(words) for name, words in groups.items()}


def picked_note(pick: Query) -> str | None:
    options = typed_options(pick, Selection())
    given = [options[name] for name in _PICKING]
    if not any(given):
        return None
    if options["extremes"]:
        given.append(options["metric"])
    return (
        f"Only the episodes picked by {' '.join(filter(None, given))} are here. Each mean is of "
        "those, and not of the whole run."
    )


def _spans(wanted: int | range | str) -> list[str]:
    if not isinstance(wanted, range):
        return [str(wanted)]
    if wanted.step == 1:
        return [f"{wanted.start}-{wanted.stop - 1}"]
    return list(map(str, wanted))


def _repeated(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
