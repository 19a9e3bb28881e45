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
# The settings by which each algorithm's config is known, the most special first.
_OWN_KEYS = {
    "SAC": {"actor_lr", "twin_q"},
    "DQN": {"dueling", "double_q"},
    "APPO": {"broadcast_interval", "clip_param"},
    "IMPALA": {"broadcast_interval"},
    "PPO": {"vf_clip_param", "clip_param"},
}
# One entry of a line's `audit`. docs/reference/run.md lists the keys.
Measurement = dict[str, Any]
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

    def differs(self, name: str, default: object) -> bool:
        """Whether a setting is known to have another value than this one."""
        return self.parameters.get(name, default) not in (default, _hash(default))

    @property
    def algorithm(self) -> str | None:
        """The one of RLlib's algorithms that the config is for, also through a subclass."""
        kinds = (name for name, keys in _OWN_KEYS.items() if keys <= self.parameters.keys())
        return next(kinds, None)

    @property
    def has_own_learner(self) -> bool:
        """Whether the user gave a Learner class or an Algorithm, which may read any setting."""
        learner = str(self.get("_learner_class") or "Hooked")
        is_hooked = re.search(r"Hooked(PPO|APPO|IMPALA|DQN|SAC)TorchLearner|^Hooked$", learner)
        return not is_hooked or self.get("algorithm") not in (None, self.algorithm)

    @property
    def has_own_callbacks(self) -> bool:
        """Whether a callback of the user's, which may edit an episode, runs beside ours."""
        ours = re.compile(
            r"Audit|Log(EpisodeStats|PerEnv|Results)|(Record|SaveBest|StopOn|Trace)\w+"
        )
        functions = (v for name, v in self.parameters.items() if name.startswith("callbacks_on_"))
        return any(functions) or not all(map(ours.fullmatch, self.callbacks or ()))

    def has_callback(self, name: str) -> bool:
        """Whether the run is known to have had a callback of this class."""
        return name in (self.callbacks or str(self.get("callbacks")))

    @property
    def has_own_module(self) -> bool:
        """Whether the user gave a module, which may do anything with its input."""
        return self.get("_rl_module_spec") is not None

    @property
    def has_own_network(self) -> bool:
        """Like `has_own_module`, but RLlib's example for masks has the usual layers."""
        return self.has_own_module and "ActionMaskingTorch" not in str(self.get("_rl_module_spec"))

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
        measurements: What the audit has measured since the last start or restore.
    """

    iterations: Iterations = field(default_factory=Iterations)
    settings: Settings = field(default_factory=Settings)
    error: str | None = None
    remarks: list[str] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)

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
