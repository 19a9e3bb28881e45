"""Numbers and tables as plain text for a terminal."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

_BLOCKS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 60


def cell(value: object) -> str:
    """Any value as one printable line. A float has five digits, unless it is whole."""
    if value is None:
        return ""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 1e15
        return f"{value:.0f}" if is_whole else f"{value:.5g}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(cell, value))}]"
    # Control characters in a user's text would drive the terminal.
    return str(value) if str(value).isprintable() else repr(str(value))


def rounded(number: float, digits: int = 3) -> str:
    """A number to so many significant digits. Below a million it keeps all before the point."""
    if 10**digits <= abs(number) < 1e6:
        return f"{number:.0f}"
    short = float(f"{number:.{digits}g}")
    return f"{short:.{max(digits, 6)}g}"


def is_percentage(metric: str, is_share: bool) -> bool:
    """Whether a metric's mean reads as a percentage. A return of 0 or 1 stays a number."""
    return metric == "success" or (is_share and metric != "return")


def figure(number: float | None, percent: bool = False) -> str:
    if percent and number is not None and math.isfinite(number):
        return f"{rounded(100 * number)}%"
    return cell(number)


def interval_cell(bounds: tuple[float, float] | None, all_equal: bool, percent: bool) -> str:
    """An interval, or the words that stand in place of one that would have no width."""
    if bounds is None:
        return "all equal" if all_equal else ""
    low, high = bounds
    return f"[{figure(low, percent)}, {figure(high, percent)}]"


def lacking_notes(metric: str, *, num_left_out: int, num_counted_as_0: int) -> list[str]:
    notes = []
    if num_left_out:
        are = "is" if num_left_out == 1 else "are"
        have = episodes_that(num_left_out, "has", "have")
        notes.append(f"{have} no {cell(metric)}, and {are} left out.")
    if num_counted_as_0:
        report = episodes_that(num_counted_as_0, "reports", "report")
        notes.append(f"{report} no {cell(metric)}, and count{'s' * (num_counted_as_0 == 1)} as 0.")
    return notes


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in cells)


def table_of(rows: Sequence[dict[str, object]]) -> str:
    return table(list(rows[0]), [list(row.values()) for row in rows])


def sparkline(values: Sequence[float]) -> str:
    """A small chart. Of too many values, each mark is the lowest of several, so that dips show."""
    size = math.ceil(len(values) / _SPARK_WIDTH)
    marks = [min(values[start : start + size]) for start in range(0, len(values), size)]
    finite = [value for value in marks if math.isfinite(value)] or [0.0]
    low = min(finite)
    height = (max(finite) - low) or 1.0

    def block(value: float) -> str:
        return _BLOCKS[round(7 * (value - low) / height)] if math.isfinite(value) else "?"

    return "".join(map(block, marks))


def span(numbers: Sequence[int]) -> str:
    low, high = min(numbers), max(numbers)
    return str(low) if low == high else f"{low}-{high}"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def brief(number: float) -> str:
    """A measured number in a sentence, to three digits."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e6 else rounded(number)


def as_json(value: object) -> Any:
    """A value as JSON gives it back: dataclasses are dicts, and NaN and infinity are None."""
    return orjson.loads(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY))


def count(number: int, noun: str) -> str:
    """A number of things, as in "no notes", "1 note" or "1,200 notes"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s" if number else f"no {noun}s"


def episodes_that(number: int, verb: str, plural: str) -> str:
    """The start of a sentence, as in "1 episode has" or "2 episodes have"."""
    return f"{count(number, 'episode')} {verb if number == 1 else plural}"
