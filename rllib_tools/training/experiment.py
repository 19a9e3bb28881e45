"""Turns the sections of a config file into what a Tuner takes."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.tune.registry import get_trainable_cls

from rllib_tools.api.watch import watch
from rllib_tools.callbacks.hooks import mix_into_learner
from rllib_tools.support import arguments, imports
from rllib_tools.support.envs import EnvFactory
from rllib_tools.support.grids import is_grid, variants
from rllib_tools.support.paths import absolute
from rllib_tools.training import components
from rllib_tools.training.setting_types import (
    annotations_of,
    check_model_config,
    check_settings,
    check_stop,
)
from rllib_tools.training.yaml_file import Keys, SettingError

_METHODS = (
    "api_stack",
    "checkpointing",
    "debugging",
    "env_runners",
    "environment",
    "evaluation",
    "experimental",
    "fault_tolerance",
    "framework",
    "learners",
    "multi_agent",
    "offline_data",
    "python_environment",
    "reporting",
    "resources",
    "rl_module",
    "training",
)
Factories = dict[str, EnvFactory]
_SECTIONS = ("algorithm", *_METHODS, "callbacks", "watch", "run", "tune")


@dataclass(frozen=True)
class Experiment:
    """What a config file sets. `env_factories` are those that `config` has by name."""

    config: AlgorithmConfig
    env_factories: Factories
    run_config: tune.RunConfig
    tune_config: tune.TuneConfig


def build_experiment(sections: dict[str, Any]) -> Experiment:
    """Builds what a file's sections set. It raises at the first mistake, before Ray starts."""
    check_settings((), sections, dict.fromkeys(_SECTIONS, Any), {})
    components.check_grids(sections)
    with _at("algorithm"):
        config = _default_config(sections.get("algorithm"))
    factories: Factories = {}
    for method, given in sections.items():
        if method in _METHODS:
            _apply(config, method, _read_section(config, method, given or {}, factories))
    if config.env is None and not config.is_offline:
        raise ValueError("No env is given. Add `environment: {env: CartPole-v1}`.")
    with _at("callbacks"):
        _add_callbacks(config, sections.get("callbacks"))
    if "watch" in sections:
        _watch(config, sections["watch"])

    run = _arguments(("run",), sections.get("run"), tune.RunConfig)
    check_stop(run.get("stop") or {})
    for name, kind in (
        ("checkpoint_config", tune.CheckpointConfig),
        ("failure_config", tune.FailureConfig),
    ):
        if name in run:
            with _at("run", name):
                run[name] = kind(**_arguments(("run", name), run[name], kind))
    if run.get("callbacks"):
        with _at("run", "callbacks"):
            run["callbacks"] = list(map(components.tune_callback, run["callbacks"]))
    if "storage_path" in run:
        with _at("run", "storage_path"):
            run["storage_path"] = absolute(run["storage_path"], "storage_path")
    search = _arguments(("tune",), sections.get("tune"), tune.TuneConfig)
    run_config = tune.RunConfig(**{"verbose": 0, **run})
    return Experiment(config, factories, run_config, tune.TuneConfig(**search))


@contextlib.contextmanager
def _at(*keys: str) -> Iterator[None]:
    """Ties whatever goes wrong to a setting, so that the message can give its line."""
    try:
        yield
    except SettingError:
        raise
    except Exception as error:  # RLlib also asserts
        raise SettingError(keys, str(error) or f"RLlib refuses this: {error!r}") from error


def _read_section(
    config: AlgorithmConfig, method: str, given: object, factories: Factories
) -> dict[str, Any]:
    if method == "framework" and isinstance(given, str):
        given = {"framework": given}
    settings = check_settings((method,), given, _annotations(config, method), vars(config))
    if "model_config" in settings:
        keys = (method, "model_config")
        check_model_config(keys, settings["model_config"], config.model_config)
    spec = settings.get("custom_evaluation_function")
    if spec is not None:
        with _at(method, "custom_evaluation_function"):
            built = components.over_grid(components.evaluation_function, spec)
        settings["custom_evaluation_function"] = built
    _build_env((method,), settings, factories)
    overrides = settings.get("evaluation_config")
    if overrides is not None:
        keys = (method, "evaluation_config")
        known: dict[str, object] = dict.fromkeys([*config.to_dict(), *vars(config)], Any)
        known |= _annotations(config, *_METHODS)

        def build(each: object) -> dict[str, Any]:
            return _build_env(keys, check_settings(keys, each, known, vars(config)), factories)

        if is_grid(overrides):
            settings["evaluation_config"] = components.over_grid(build, overrides)
        else:
            settings["evaluation_config"] = build(overrides)
    with _at(method):
        return components.with_code(settings)


def _build_env(
    keys: tuple[str, ...], settings: dict[str, Any], factories: Factories
) -> dict[str, Any]:
    if "env" in settings:
        with _at(*keys, "env"):
            build = functools.partial(components.env, factories=factories)
            settings["env"] = components.over_grid(build, settings["env"])
    return settings


def _apply(config: AlgorithmConfig, method: str, settings: dict[str, Any]) -> None:
    """Calls one method of the config with a section's settings.

    RLlib's methods compare some values, which a grid does not bear. So each choice is tried on a
    copy, and the grid is then set directly.
    """
    grids = {key: value for key, value in settings.items() if is_grid(value)}
    for key, grid in list(grids.items()):
        choices = variants(grid)
        for choice in choices:
            with _at(method, key):
                tried = getattr(copy.deepcopy(config), method)(**{key: choice})
        if key not in vars(tried):
            del grids[key]  # the method keeps it under another name
    with _at(method):
        getattr(config, method)(**{k: v for k, v in settings.items() if k not in grids})
    vars(config).update(grids)


def _default_config(name: Any) -> AlgorithmConfig:
    if imports.is_import_path(name):
        found = imports.load(name)
    else:
        arguments.one_of("algorithm", name, ALGORITHMS)
        found = get_trainable_cls(name)
    config: AlgorithmConfig = getattr(found, "get_default_config", found)()
    return config


def _add_callbacks(config: AlgorithmConfig, specs: object) -> None:
    def build(listed: object) -> list[object]:
        several = listed if isinstance(listed, list) else [listed]
        return [components.callback(spec) for spec in several]

    if specs:
        # Not through `.callbacks()`, which refuses a grid.
        built: Any = components.over_grid(build, specs)
        config.callbacks_class = built
        mix_into_learner(config, [each for listed in variants(built) for each in listed])


def _watch(config: AlgorithmConfig, given: object) -> None:
    """Applies the section `watch`, which may also be empty, `true` or `false`."""
    if given is False:
        return
    if given is True or given is None:
        given = {}
    options = check_settings(("watch",), given, {"output_dir": Any, "when": Any}, {})
    with _at("watch"):
        watch(config, **components.with_code(options))


def _arguments(keys: Keys, settings: object, kind: type) -> dict[str, Any]:
    return check_settings(keys, settings or {}, annotations_of([kind]), {})


def _annotations(config: AlgorithmConfig, *methods: str) -> dict[str, object]:
    """The arguments of these methods, with their types. Each base class adds its own."""
    classes = type(config).__mro__
    return annotations_of(vars(c)[name] for name in methods for c in classes if name in vars(c))
