"""Names that MLflow takes for metrics and parameters."""

import hashlib
import os
import re

MAX_LENGTH = 250
_REFUSED = re.compile(r"%2F|[^\w.\- ]" if os.name == "nt" else r"%2F|[^\w.\- :]")
_MARK = re.compile(r"--[0-9a-f]{8}$")


def is_refused(name: str) -> bool:
    """Whether MLflow would refuse this name."""
    return len(name) > MAX_LENGTH or any(map(_is_refused, name.split("/")))


def mlflow_name(name: str) -> str:
    """The name under which MLflow gets a value.

    A part that MLflow refuses gets a hash of its own, so that no two names become one.
    """
    parts = []
    for part in name.split("/"):
        looks_marked = _MARK.search(part) is not None
        parts.append(_marked(part) if _is_refused(part) or looks_marked else part)
    mapped = "/".join(parts)
    if len(mapped) <= MAX_LENGTH:
        return mapped
    return f"{mapped[: MAX_LENGTH - 10]}--{_digest(name)}"


def _is_refused(part: str) -> bool:
    return not part or part == "." or part.startswith("..") or _REFUSED.search(part) is not None


def _marked(part: str) -> str:
    return f"{_REFUSED.sub('_', part).lstrip('.')}--{_digest(part)}"


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:8]
