"""The episodes' summaries as columns, by which a report judges conditions without a server."""

from collections.abc import Iterator

from rllib_tools.analysis.query.where.subjects import Subjects, Values, selection_for
from rllib_tools.analysis.query.where.syntax import CHOICES, FIELDS, Name
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.numbers import exact
from rllib_tools.viewer.overview import Data

_NAMES = [Name(field) for field in FIELDS]


def summaries(contents: Contents) -> Data:
    """For each name that some episode has, its value in each row of the table."""
    rows = {entry: row for row, entry in enumerate(contents.keys)}
    columns: dict[str, Data] = {}
    known = set()
    for entries in filter(None, (contents.entries, contents.incidents)):
        loader = contents.episodes_of(entries[0]).loader
        for subjects in loader.subjects(
            entries, selection_for(_NAMES, entries), "Adding summaries"
        ):
            for found in _values(subjects):
                if found.name not in columns:
                    columns[found.name] = _empty_column(found, len(rows))
                if not found.is_assumed:
                    known.add(found.name)
                for position, value in zip(found.at, found.values, strict=True):
                    columns[found.name]["values"][rows[subjects.entries[position]]] = exact(value)
    return {name: column for name, column in columns.items() if name in known}


def _values(subjects: Subjects) -> Iterator[Values]:
    """Yields what a condition would get for each name that is not a series."""
    for name in (*_NAMES, Name("return/*")):
        yield from subjects.success() if name.text == "success" else subjects.read(name)


def _empty_column(found: Values, size: int) -> Data:
    return {"is_text": found.is_text, "choices": CHOICES.get(found.name), "values": [None] * size}
