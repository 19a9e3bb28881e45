"""The page's table of episodes: filtered by the server, or as columns that a report filters."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.query.where.search import Picked, place_of, search, unseen_texts
from rllib_tools.analysis.query.where.subjects import Subjects, Values, selection_for
from rllib_tools.analysis.query.where.syntax import CHOICES, FIELDS, Name, UnknownNameError
from rllib_tools.viewer import opening, overview, standings
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import exact

_NAMES = [Name(field) for field in FIELDS]


class Filters(NamedTuple):
    """What narrows the table. An empty one keeps all."""

    incidents: bool
    trials: list[str]
    iterations: list[int | None]
    endings: list[str]
    where: str


def first_rows(contents: Contents, filters: Filters, statistic: str, limit: int | None) -> Data:
    picked = _picked(contents, filters)
    shown = list(picked)[:limit]
    rows = overview.rows(contents, {entry: picked[entry] for entry in shown})
    series: list[str] = []
    notes: list[str] = []
    if filters.where and shown:
        _, series = place_of(filters.where, shown[0], contents.episodes_of(shown[0]).loader)
    elif filters.where and (every := contents.incidents if filters.incidents else contents.entries):
        notes = unseen_texts(filters.where, every, contents.episodes_of(every[0]).loader)
    if shown and not filters.incidents:
        with contextlib.suppress(ValueError):  # the chart says what is wrong with a metric
            values = standings.scores_of(contents, Metric(statistic)).values
            for row, entry in zip(rows, shown, strict=True):
                row["metric"] = exact(values.get(entry))
            series += opening.series_in(statistic)
    return {"rows": rows, "total": len(picked), "series": series, "notes": notes}


def _picked(contents: Contents, filters: Filters) -> Picked:
    entries = every = contents.incidents if filters.incidents else contents.entries
    if filters.trials:
        entries = [entry for entry in entries if contents.trial_of(entry) in filters.trials]
    if filters.iterations:
        entries = [entry for entry in entries if entry.iteration in filters.iterations]
    if filters.endings:
        entries = [entry for entry in entries if entry.ending in filters.endings]
    if not filters.where or not entries:
        return dict.fromkeys(entries)
    try:
        return search(filters.where, entries, every, contents.episodes_of(entries[0]).loader)
    except UnknownNameError as error:
        if filters.incidents or not contents.incidents:
            raise
        raise ValueError(f"{error} The incidents were not searched.") from error


def summaries(contents: Contents) -> Data:
    rows = {entry: row for row, entry in enumerate(contents.keys)}
    columns: dict[str, Data] = {}
    known = set()
    for entries in filter(None, (contents.entries, contents.incidents)):
        loader = contents.episodes_of(entries[0]).loader
        selection = selection_for(_NAMES, entries)
        for subjects in loader.subjects(entries, selection, "Adding summaries"):
            for found in _values(subjects):
                if found.name not in columns:
                    columns[found.name] = {
                        "is_text": found.is_text,
                        "choices": CHOICES.get(found.name.partition("/")[0]),
                        "values": [None] * len(rows),
                    }
                if not found.is_assumed:
                    known.add(found.name)
                for position, value in zip(found.at, found.values, strict=True):
                    columns[found.name]["values"][rows[subjects.entries[position]]] = exact(value)
    return {name: column for name, column in columns.items() if name in known}


def _values(subjects: Subjects) -> Iterator[Values]:
    for name in (*_NAMES, Name("return/*"), Name("ending/*")):
        yield from subjects.success() if name.text == "success" else subjects.read(name)
