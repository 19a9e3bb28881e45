"""Plain-text tables for a terminal."""

import math
from collections.abc import Iterable, Sequence

_BLOCKS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 60


def cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.5g}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(cell, value))}]"
    # Control characters in a user's text would drive the terminal.
    return str(value) if str(value).isprintable() else repr(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in cells)


def sparkline(values: Sequence[float]) -> str:
    """Where there are too many values, each mark is the lowest of several, so that dips show."""
    size = math.ceil(len(values) / _SPARK_WIDTH)
    marks = [min(values[start : start + size]) for start in range(0, len(values), size)]
    finite = [value for value in marks if math.isfinite(value)] or [0.0]
    low, span = min(finite), max(finite) - min(finite) or 1.0
    return "".join(_BLOCKS[round(7 * (v - low) / span)] if math.isfinite(v) else "?" for v in marks)


def span(numbers: Sequence[int]) -> str:
    low, high = min(numbers), max(numbers)
    return str(low) if low == high else f"{low}-{high}"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
