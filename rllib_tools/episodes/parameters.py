"""A run's hyperparameters as plain values by name, and the file in which it keeps them."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from rllib_tools.episodes.codec.fingerprint import sort_sets_in_repr

Parameters = dict[str, Any]

# These differ between runs that were given the same settings.
_INCIDENTAL = re.compile(r" at 0x[0-9a-f]+|(, )?output_dir=(\w+\()?(['\"]).*?\3(?(2)\))")
# A short word or a list of numbers, as RLlib's own settings are.
_PLAIN = re.compile(r"[\w./-]{0,40}|[\d\s.,e()\[\]-]*")


def parameters_file(digest: str | None) -> str | None:
    """The file of a `params_digest` within the run folder, or None if that cannot be a name."""
    return f"params/{digest}.json" if re.fullmatch(r"params-\w+", digest or "") else None


def parts_file(run_id: str | None) -> str | None:
    """The file that names a run's connectors and callbacks, or None if that cannot be a name.

    The config holds only the function that builds the connectors, and may be hashed.
    """
    if not re.fullmatch(r"run-\w+", run_id or ""):
        return None
    return f"params/{run_id}_parts.txt"


def parameters_of(config: dict[str, Any]) -> Parameters:
    """The values of a config by slash path. It takes one as Tune writes it to params.json."""
    return dict(_leaves(config, ""))


def _leaves(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}/")
        elif isinstance(value, str | list):
            text = _INCIDENTAL.sub("", str(value)).replace("(, ", "(")
            yield f"{prefix}{key}", sort_sets_in_repr(text)
        else:
            yield f"{prefix}{key}", value


def without_secrets(parameters: Parameters, *, keeps_env: bool) -> Parameters:
    """Hashes any text that may be a secret. Equal values stay equal, so runs can be grouped."""

    def is_safe(name: str, value: object) -> bool:
        parts = name.lstrip("_").split("/")
        if not isinstance(value, str) or (keeps_env and "env_config" in parts):
            return True
        is_rllibs = len(parts) == 1 or parts[0] == "model_config"
        return is_rllibs and _PLAIN.fullmatch(value) is not None

    hashed = {name: _hash(value) for name, value in parameters.items() if not is_safe(name, value)}
    return {**parameters, **hashed}


def _hash(value: object) -> str:
    return f"#{hashlib.sha256(ascii(value).encode()).hexdigest()[:6]}"
