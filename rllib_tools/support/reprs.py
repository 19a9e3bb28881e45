"""Prints options the way a user would type them, which is how they show in params.json."""

import dataclasses
from typing import Any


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
