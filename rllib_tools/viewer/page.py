"""Builds the page, and the exact form in which numbers and bytes reach it."""

import base64
import math
import secrets
import string
from collections.abc import Iterable
from importlib import resources
from typing import Any

import numpy as np
import orjson

from rllib_tools.episodes.codec.arrays import MAX_SAFE_INTEGER


def build_page(data: object = None) -> bytes:
    """The page's HTML. Without data, the page asks the server that it came from."""
    static = resources.files(__package__) / "static"
    modules = {
        f"viewer/{file.name}": f"data:text/javascript;base64,{encoded(file.read_bytes())}"
        for file in static.iterdir()
        if file.name.endswith(".js")
    }
    template = string.Template((static / "page.html").read_text("utf-8"))
    return template.substitute(
        nonce=secrets.token_hex(16),
        style=(static / "page.css").read_text("utf-8"),
        modules=orjson.dumps({"imports": modules}).decode(),
        # No text of a user's can end the script element.
        data=orjson.dumps(data).decode().replace("<", "\\u003c"),
    ).encode()


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def exact(value: Any) -> Any:
    """A value for JSON: a number that a double would change or lose goes as text."""
    if isinstance(value, np.generic):
        # The file has a float32 by its own shortest digits.
        value = float(str(value)) if value.dtype == np.float32 else value.item()
    if isinstance(value, int):
        return int(value) if abs(value) <= MAX_SAFE_INTEGER else str(value)
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else repr(float(value))
    return value


def exact_list(values: Iterable[Any] | None) -> list[Any] | None:
    return None if values is None else list(map(exact, values))
