"""Builds callbacks, evaluation functions and envs from their names in a config file."""

import importlib
from collections.abc import Callable, Collection
from typing import Any

from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

import rllib_tools
from rllib_tools.support import arguments, envs, imports
from rllib_tools.support.grids import is_grid, variants

# Options and settings whose value is a function or a class, given as module:name.
_CODE_KEYS = ("select", "when", "writer")
_CODE_SUFFIXES = ("_fn", "_class", "_cls", "_connector", "_function")
_LOGGERS = {
    "MLflowEpisodeLogger": "rllib_tools.integrations.mlflow",
    "WandbEpisodeLogger": "rllib_tools.integrations.wandb",
}


def check_grids(value: object) -> None:
    if isinstance(value, dict):
        listed = value.get("grid_search")
        if is_grid(value) and (len(value) > 1 or not isinstance(listed, list) or not listed):
            raise ValueError(f"Write a grid as {{grid_search: [a, b]}}, not as {value!r}.")
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            check_grids(part)


def over_grid(build: Callable[[Any], object], value: object) -> object:
    """Builds each variant, since Tune does not look for grids inside objects."""
    built = [build(each) for each in variants(value)]
    return built[0] if len(built) == 1 else tune.grid_search(built)


def with_code(settings: dict[str, Any]) -> dict[str, Any]:

    def load(value: Any) -> object:
        return imports.load(value) if imports.is_import_path(value) else value

    loaded = dict(settings)
    for key, value in settings.items():
        if key in _CODE_KEYS or str(key).endswith(_CODE_SUFFIXES):
            loaded[key] = over_grid(load, value)
    return loaded


def callback(spec: object) -> object:
    found, options = _named(spec, _is_callback)
    if hasattr(found, "options"):
        return found.options(**options)
    if options:
        raise ValueError(f"{found.__name__} takes no options.")
    return found


def tune_callback(spec: object) -> object:
    name, options = _name_and_options(spec)
    if imports.is_import_path(name):
        return imports.load(name)(**options)
    _check_known(name, _LOGGERS)
    return getattr(importlib.import_module(_LOGGERS[name]), name)(**options)


def evaluation_function(spec: object) -> object:
    if spec is None:
        return None
    found, options = _named(spec, lambda each: each is rllib_tools.RecordEvaluation)
    if found is rllib_tools.RecordEvaluation:
        for name in options:
            arguments.one_of("option", name, found.__dataclass_fields__)
    if isinstance(found, type) or options:
        return found(**options)
    return found


def env(name: object, factories: dict[str, envs.EnvFactory]) -> object:
    """Turns the file's `env` into a class or a name, as an Algorithm takes it.

    `factories` gets each factory under that name, to be registered while training runs.
    """
    if not isinstance(name, str):
        raise ValueError(f"env must be a Gymnasium id or module:name, not {name!r}.")
    found = envs.resolve(name)
    if isinstance(found, str):
        return found
    if isinstance(found.creator, type) and envs.takes_config(found.creator):
        return found.creator
    registered = name.replace(":", ".")  # it becomes part of a folder's name
    factories[registered] = found
    return registered


def _is_callback(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, RLlibCallback)


def _name_and_options(spec: object) -> tuple[str, dict[str, Any]]:
    """Reads `Name` or `{Name: {option: value}}`."""
    name: object = spec
    options: Any = {}
    if isinstance(spec, dict) and len(spec) == 1:
        ((name, options),) = spec.items()
    if not isinstance(name, str) or not isinstance(options or {}, dict):
        raise ValueError(f"Write `Name` or `Name: {{option: value}}`, not {spec!r}.")
    return name, with_code(options or {})


def _named(spec: object, fits: Callable[[object], bool]) -> tuple[Any, dict[str, Any]]:
    """The object that a spec names, and its options. `fits` picks among our public names."""
    name, options = _name_and_options(spec)
    if imports.is_import_path(name):
        return imports.load(name), options
    ours = [each for each in dir(rllib_tools) if fits(getattr(rllib_tools, each))]
    _check_known(name, [each for each in ours if each != "Hooks"])  # that is only a base class
    return getattr(rllib_tools, name), options


def _check_known(name: str, known: Collection[str]) -> None:
    if name not in known:
        hint = arguments.suggestion(name, known)
        raise ValueError(f"{name!r} is not known. {hint} Your own go by module:name.")
