"""Puts the page's own files, and perhaps its data, into one HTML text."""

import base64
import secrets
import string
from importlib import resources

import orjson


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
    """Bytes as base64 text."""
    return base64.b64encode(data).decode()
