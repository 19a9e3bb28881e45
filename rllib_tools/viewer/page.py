"""Puts the data, the chart library and our own files into one page."""

import re
from importlib import resources
from typing import Any

import orjson

from rllib_tools.output.user_files import open_output
from rllib_tools.support.imports import need


def write_page(data: dict[str, Any], output: str) -> int:
    """Returns the page's size in bytes."""
    ours = resources.files(__package__)
    parts = {
        b"STYLE": (ours / "report.css").read_bytes(),
        b"PLOTLY": (
            resources.files(need("plotly", "report")) / "package_data" / "plotly.min.js"
        ).read_bytes(),
        # No text of a user's can end the script element.
        b"DATA": orjson.dumps(data).replace(b"<", b"\\u003c"),
        b"SCRIPT": b"\n".join(
            (ours / f"{name}.js").read_bytes() for name in ("common", "episode", "overview")
        ),
    }
    page = re.sub(
        rb"/\*([A-Z]+)\*/", lambda found: parts[found[1]], (ours / "report.html").read_bytes()
    )
    with open_output(output) as file:
        file.write(page)
    return len(page)
