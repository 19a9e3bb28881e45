"""Looks into the `tune.grid_search` that may stand in place of any setting."""

from collections.abc import Callable
from typing import Any


def is_grid(value: object) -> bool:
    return isinstance(value, dict) and "grid_search" in value


def choices(value: Any) -> list[Any]:
    """The choices of a grid, or else the value alone."""
    return list(value["grid_search"]) if is_grid(value) else [value]


def each_choice(change: Callable[[Any], object], value: object) -> Any:
    """Applies a function to each choice of a grid, or else to the value."""
    return {"grid_search": list(map(change, choices(value)))} if is_grid(value) else change(value)
