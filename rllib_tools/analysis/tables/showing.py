"""One episode for `show`: its summary, and a table of its steps."""

import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rllib_tools.analysis import text
from rllib_tools.analysis.tables.step_table import check_density, count_values
from rllib_tools.episodes import incidents
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import SUMMARY_TABLE, Episode
from rllib_tools.episodes.naming import matches
from rllib_tools.episodes.series.flatten import Flat
from rllib_tools.support.arguments import listing

STEPS_AROUND = 10
# Series that do not fit side by side go into further tables, up to this many lines in all.
_MAX_LINES = 200
_MAX_CELL = 40
_ORDER = ("info", "action", "reward", "policy", "obs")


def parse_steps(given: str) -> range:
    found = re.fullmatch(r"(\d+)(?:(-|:|\.\.)(\d*))?", given)
    if found is None or (found[3] and int(found[3]) < int(found[1])):
        raise ValueError(f"--steps is like 100-120, 100- or 100, not {given!r}.")
    first, dash, last = found.groups()
    if not last:
        last = sys.maxsize - 1 if dash else first
    return range(int(first), int(last) + 1)


def around(step: int) -> range:
    return range(max(0, step - STEPS_AROUND), step + STEPS_AROUND + 1)


def within(episode: Episode, steps: range | None) -> range:
    """Those of the wanted steps that an episode has. With None, all of them."""
    if steps is None:
        return range(episode.length + 1)
    if steps.start > episode.length:
        raise ValueError(f"This episode has only the steps 0 to {episode.length}. See --steps.")
    return range(steps.start, min(steps.stop, episode.length + 1))


def summary_of(episode: Episode) -> dict[str, Any]:
    return {f.name: getattr(episode, f.name) for f in SUMMARY_TABLE if not f.internal}


def series_names(flat: Flat) -> list[str]:
    names = {**flat.numbers, **flat.texts}
    return sorted(names, key=lambda name: _ORDER.index(name.partition("/")[0]))


def as_data(episode: Episode, flat: Flat, steps: range, first_step: int | None) -> dict[str, Any]:
    agents = episode.agents and {str(agent): own for agent, own in episode.agents.items()}
    names = {**flat.numbers, **flat.texts}
    check_density(len(steps), len(names), count_values(flat))
    error = episode.error and {
        name: Encoder().encode(value, name) for name, value in episode.error.items()
    }
    return {
        **summary_of(episode),
        "error": error,
        "agents": agents,
        "first_step": first_step,
        "steps": {"step": list(steps), **{name: _column(flat, name, steps) for name in names}},
    }


def _column(flat: Flat, name: str, steps: range) -> list[Any]:
    """A series' value at each of these steps, with None where it was absent."""
    column: list[Any] = [None] * len(steps)
    for series in (each[name] for each in (flat.numbers, flat.texts) if name in each):
        part = slice(*np.searchsorted(series.steps, [steps.start, steps.stop]))
        at, values = series.steps[part].tolist(), series.values[part].tolist()
        for step, value in zip(at, values, strict=True):
            column[step - steps.start] = value
    return column


def describe(
    episode: Episode, flat: Flat, steps: range, width: int | None, first: Sequence[str] = ()
) -> str:
    """What `show` prints.

    With None for the terminal's `width`, all series stand side by side. Those that match a pattern
    of `first` come first.
    """
    summary = {**summary_of(episode), "error": None}
    lines = [f"{name:>18}  {text.cell(v)}" for name, v in summary.items() if v is not None]
    if episode.agents:
        fields = ("module", "return", "length", "ending")
        rows = [[agent, *map(own.get, fields)] for agent, own in episode.agents.items()]
        lines += ["", text.table(("agent", *fields), rows)]

    def is_later(name: str) -> bool:
        return not any(matches(pattern, name, episode.agents is not None) for pattern in first)

    names = sorted(series_names(flat), key=is_later)
    first_kept = min(episode.kept_from or 0, steps.stop - 1)
    shown = range(max(steps.start, first_kept), steps.stop)
    if width is None:
        check_density(len(shown), len(names), count_values(flat))
    notes, num_shown = [], 0
    for number, columns in enumerate(_tables(flat, names, shown, width), 1):
        header, *cells = zip(*columns, strict=True)
        lines += ["", text.table(header, cells)]
        num_shown += len(columns) - 1
        if (number + 1) * (len(shown) + 2) > _MAX_LINES:
            break
    rest = names[num_shown:]
    if rest:
        notes.append(
            f"{len(rest):,} more series do not fit: {listing(map(text.cell, rest), 8)}. Pick "
            "series with --keys, or fewer steps with --steps."
        )
    if len(steps) <= episode.length:
        notes.append(f"These are steps {shown[0]} to {shown[-1]} of {episode.length}. See --steps.")
    if notes:
        lines += ["", *(textwrap.fill(note, width or 10**6) for note in notes)]
    return "\n".join([*lines, *describe_incident(episode)])


def _tables(
    flat: Flat, names: list[str], steps: range, width: int | None
) -> Iterator[list[list[str]]]:
    """Yields tables that fit the width. Each is a list of columns with their headers."""
    index = ["step", *map(str, steps)]
    room = (width or 0) - max(map(len, index))
    table, used = [index], 0
    for name in names:
        column = list(map(text.cell, [name, *_column(flat, name, steps)]))
        if width is not None:
            limit = min(max(_MAX_CELL, len(column[0])), max(room - 2, 2))
            column = [text.shortened(cell, limit) for cell in column]
            own = max(map(len, column)) + 2
            used += own
            if used > room and len(table) > 1:
                yield table
                table, used = [index], own
        table.append(column)
    yield table


def describe_incident(episode: Episode) -> list[str]:
    """The lines that say why an incident was kept. Other episodes have none."""
    if episode.incident is None:
        return []
    lines = ["", f"Kept because {text.cell(incidents.headline(episode))}"]
    if episode.kept_from:
        lines.append(
            f"It was too long to hold: its observations and infos start at step {episode.kept_from}"
        )
    error = episode.error or {}
    if "action" in error:
        lines.append(f"The action of that step was {text.cell(error['action'])}.")
    if "traceback" in error:
        lines += ["", *map(text.cell, str(error["traceback"]).splitlines())]
    return lines
