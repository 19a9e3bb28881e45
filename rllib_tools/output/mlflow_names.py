"""Names that MLflow takes for metrics and parameters."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Collection

MAX_LENGTH = 250
# What a series has left, between "evaluation/env_runners/episode_stats/" and "/episode_max".
_MAX_PATH_LENGTH = 190
_REFUSED = re.compile(r"%2F|[^\w.\- ]" if os.name == "nt" else r"%2F|[^\w.\- :]")
_MARK = re.compile(r"--[0-9a-f]{8}$")


def is_refused(name: str) -> bool:
    return len(name) > MAX_LENGTH or any(map(_is_refused, name.split("/")))


def result_paths(series: Collection[str]) -> dict[str, str]:
    """The path of each series in a result. A name that MLflow refuses would end the run.

    The key "reward/alive" becomes the path reward/alive, unless another series has that path.
    """
    plain = {name: name.replace("%2F", "/") for name in series}
    uses = Counter(plain.values())
    paths = {}
    for name, path in plain.items():
        is_own = path == name or uses[path] == 1
        fits = is_own and not is_refused(path) and len(path) <= _MAX_PATH_LENGTH
        if not fits:  # with one dash, so that our own logger does not mark the name again
            path = re.sub(r"--(?=[0-9a-f]{8})", "-", mlflow_name(name, _MAX_PATH_LENGTH))
        paths[name] = path
    return paths


def mlflow_name(name: str, max_length: int = MAX_LENGTH) -> str:
    """The name under which MLflow gets a value.

    A part that MLflow refuses gets a hash of its own, so that no two names become one.
    """
    mapped = "/".join(
        _marked(part) if _is_refused(part) or _MARK.search(part) else part
        for part in name.split("/")
    )
    if len(mapped) <= max_length:
        return mapped
    return f"{mapped[: max_length - 10]}--{_digest(name)}"


def _is_refused(part: str) -> bool:
    return not part or part == "." or part.startswith("..") or _REFUSED.search(part) is not None


def _marked(part: str) -> str:
    return f"{_REFUSED.sub('_', part).lstrip('.')}--{_digest(part)}"


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:8]
