"""Looks into the `tune.grid_search` that may stand in place of any setting."""

import itertools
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


def variants(value: Any) -> list[Any]:
    """Every value that the grids within `value` stand for."""
    if is_grid(value):
        return [each for choice in value["grid_search"] for each in variants(choice)]
    if isinstance(value, dict):
        choices = itertools.product(*map(variants, value.values()))
        return [dict(zip(value, choice, strict=True)) for choice in choices]
    if isinstance(value, list):
        return [list(choice) for choice in itertools.product(*map(variants, value))]
    return [value]
