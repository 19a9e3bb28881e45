"""A run's settings as plain values by name, and its history of training."""

import ast
import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rllib_tools.episodes.codec.fingerprint import sort_sets_in_repr
from rllib_tools.runs.iterations import Iterations

Parameters = dict[str, Any]
# These differ between runs that were given the same settings.
_INCIDENTAL = re.compile(r" at 0x[0-9a-f]+|(, )?output_dir=(\w+\()?(['\"]).*?\3(?(2)\))")
# A short word or a list of numbers, as RLlib's own settings are.
_PLAIN = re.compile(r"[\w./-]{0,40}|[\d\s.,e()\[\]-]*")


@dataclass(frozen=True)
class Settings:
    """A run's config, connectors and callbacks.

    Attributes:
        parameters: The config's values by slash path. Empty if they are not known.
        connectors, callbacks: The names of their classes, or None if those were not recorded.
    """

    parameters: Parameters = field(default_factory=dict)
    connectors: list[str] | None = None
    callbacks: list[str] | None = None

    def __or__(self, later: "Settings") -> "Settings":
        """Merges two sources. Values from `later` take precedence."""
        return Settings(
            self.parameters | later.parameters,
            later.connectors or self.connectors,
            later.callbacks or self.callbacks,
        )

    def get(self, name: str, module: str | None = None) -> Any:
        """A setting, as it is for this module. None if it is not known."""
        override = f"algorithm_config_overrides_per_module/{module}/{name}"
        return self.parameters.get(override, self.parameters.get(name))

    def has_callback(self, name: str) -> bool:
        """Whether the run is known to have had a callback of this class."""
        return name in (self.callbacks or str(self.get("callbacks")))

    @property
    def has_own_module(self) -> bool:
        """Whether the user gave a module, which may do anything with its input."""
        return self.get("_rl_module_spec") is not None

    @property
    def has_memory(self) -> bool:
        """Whether the module is one of RLlib's recurrent ones."""
        return any(name.endswith("/use_lstm") and on for name, on in self.parameters.items())


@dataclass(frozen=True)
class History:
    """A run's iterations, settings and final error.

    Attributes:
        settings: As they were at the last iteration.
        error: The last line of the error that ended the run, or None if none did.
        remarks: Notes on damaged files, and on data that is stored elsewhere.
    """

    iterations: Iterations = field(default_factory=Iterations)
    settings: Settings = field(default_factory=Settings)
    error: str | None = None
    remarks: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether there is no data from RLlib, as in a trial that trained something else."""
        has_returns = len(self.iterations.column("episodes/count").values)
        return not (has_returns or self.iterations.modules or self.error)


def parameters_file(digest: str | None) -> str | None:
    """The file of a `params_digest` within the run folder, or None if that cannot be a name."""
    return f"params/{digest}.json" if re.fullmatch(r"params-\w+", digest or "") else None


def parameters_of(config: dict[str, Any]) -> Parameters:
    """The values of a config by slash path. It takes one as Tune writes it to params.json."""
    return dict(_leaves(config, ""))


def _leaves(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, str) and value.startswith("DefaultModelConfig("):
            value = _fields_in(value)
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}/")
        elif isinstance(value, str | list):
            text = _INCIDENTAL.sub("", str(value)).replace("(, ", "(")
            yield f"{prefix}{key}", sort_sets_in_repr(text)
        else:
            yield f"{prefix}{key}", value


def _fields_in(printed: str) -> dict[str, Any] | str:
    """A dataclass's fields from its repr, which is all that Tune's files have of it."""
    try:
        call: Any = ast.parse(re.sub(r"<[^<>]*>", lambda m: repr(m[0]), printed), mode="eval").body
        return {each.arg: _literal(each.value) for each in call.keywords}
    except (SyntaxError, AttributeError, ValueError):
        return printed


def _literal(node: ast.expr) -> object:
    with contextlib.suppress(ValueError, TypeError):
        return json.loads(json.dumps(ast.literal_eval(node)))
    return ast.unparse(node)


def with_lists(parameters: Parameters) -> Parameters:
    """Turns the lists of numbers, which `parameters_of` has made text, into lists again."""
    found = dict(parameters)
    for name, value in parameters.items():
        if isinstance(value, str) and re.fullmatch(r"\[[\d\s.,e\[\]-]*\]", value):
            with contextlib.suppress(ValueError):
                found[name] = json.loads(value)
    return found


def is_hash(value: object) -> bool:
    """Whether a parameter was stored as a hash, since it might have been a secret."""
    return isinstance(value, str) and re.fullmatch(r"#[0-9a-f]{6}", value) is not None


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
