"""Checks the arguments that users pass, with messages that name the fix, and prints them."""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any


def suggestion(given: object, known: Iterable[str]) -> str:
    """Names what `given` probably meant, or else what there is."""
    names = list(known)
    near = difflib.get_close_matches(str(given), names, n=3)
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from {listing(names)}."


def listing(names: Iterable[object], limit: int = 30) -> str:
    """Joins names for a message, and counts those past the limit."""
    texts = [str(name) for name in names]
    joined = ", ".join(texts[:limit])
    if len(texts) > limit:
        return f"{joined} and {len(texts) - limit} more"
    return joined or "nothing"


def one_of(option: str, value: object, choices: Collection[str]) -> None:
    """Raises unless the value is one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{option}={value!r} is not known. {suggestion(value, choices)}")


def whole_number(option: str, value: object, *, least: int = 1) -> int:
    """Returns the value as an int, or raises if it is none or too low."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{option} must be a whole number, {least} or more, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{option} must be {least} or more, not {value!r}.")
    return int(value)


def flag(option: str, value: object) -> None:
    """Raises unless the value is a bool."""
    if not isinstance(value, bool):
        raise TypeError(f"{option} must be True or False, not {value!r}.")


def finite_number(option: str, value: object, *, least: float = -math.inf) -> float:
    """Returns the value as a float, or raises if it is no finite number or too low."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{option} must be a number, not {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{option} must be a finite number, not {value!r}.")
    if float(value) < least:
        raise ValueError(f"{option} must be {least:g} or more, not {value!r}.")
    return float(value)


def strings(option: str, value: object, example: str) -> tuple[str, ...]:
    """Reads a list of strings. One string alone counts as a list of one."""
    items: Any = [value] if isinstance(value, str) else value
    is_collection = isinstance(items, list | tuple | set | frozenset)
    if not is_collection or not all(isinstance(item, str) and item for item in items):
        raise TypeError(f"{option} must be a list of strings, such as {example}, not {value!r}.")
    if isinstance(items, set | frozenset):
        return tuple(sorted(items))
    return tuple(items)


def describe_options(options: Any) -> str:
    """Lists the fields of a dataclass that differ from their defaults, as keyword arguments."""
    return ", ".join(
        f"{field.name}={_describe(getattr(options, field.name))}"
        for field in dataclasses.fields(options)
        if getattr(options, field.name) != field.default
    )


def _describe(value: object) -> str:
    # A function's repr holds its address, which differs in every process.
    if callable(value):
        return str(getattr(value, "__qualname__", type(value).__qualname__))
    return repr(list(value) if isinstance(value, tuple) else value)
