"""Turns the sections of a config file into what a Tuner takes."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.tune.registry import get_trainable_cls

from rllib_tools.callbacks.hooks import mix_into_learner
from rllib_tools.support import checks, imports
from rllib_tools.support.paths import absolute
from rllib_tools.training import components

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
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SECTIONS = ("algorithm", *_METHODS, "callbacks", "run", "tune")


@dataclass(frozen=True)
class Experiment:
    config: AlgorithmConfig
    run_config: tune.RunConfig
    tune_config: tune.TuneConfig


def build_experiment(sections: dict[str, Any]) -> Experiment:
    """Raises ValueError or TypeError at the first mistake, before Ray starts."""
    _check_keys("The file", sections, _SECTIONS)
    components.check_grids(sections)
    config = _default_config(sections.get("algorithm"))
    for method in (name for name in sections if name in _METHODS):
        settings = _section(sections, method, _parameters(type(config), method))
        if "env" in settings:
            settings["env"] = components.over_grid(components.env, settings["env"])
        if (spec := settings.get("custom_evaluation_function")) is not None:
            built = components.over_grid(components.evaluation_function, spec)
            settings["custom_evaluation_function"] = built
        if isinstance(overrides := settings.get("evaluation_config"), dict):
            _check_keys(
                "evaluation_config", overrides, config.to_dict().keys() | vars(config).keys()
            )
            if "env" in overrides:
                overrides["env"] = components.over_grid(components.env, overrides["env"])
        getattr(config, method)(**components.with_code(settings))
    if config.env is None and not config.is_offline:
        raise ValueError("No env is given. Add `environment: {env: CartPole-v1}`.")
    _add_callbacks(config, sections.get("callbacks"))

    run = _section(sections, "run", inspect.signature(tune.RunConfig).parameters)
    for name, kind in (
        ("checkpoint_config", tune.CheckpointConfig),
        ("failure_config", tune.FailureConfig),
    ):
        if name in run:
            run[name] = kind(**_section(run, name, inspect.signature(kind).parameters))
    if "storage_path" in run:
        run["storage_path"] = absolute(run["storage_path"], "storage_path")
    search = _section(sections, "tune", inspect.signature(tune.TuneConfig).parameters)
    return Experiment(config, tune.RunConfig(**{"verbose": 0, **run}), tune.TuneConfig(**search))


def _default_config(name: Any) -> AlgorithmConfig:
    if imports.is_import_path(name):
        found = imports.load(name)
    else:
        checks.one_of("algorithm", name, ALGORITHMS)
        found = get_trainable_cls(name)
    config: AlgorithmConfig = getattr(found, "get_default_config", found)()
    return config


def _add_callbacks(config: AlgorithmConfig, specs: object) -> None:
    def build(listed: object) -> list[object]:
        return [
            components.callback(spec) for spec in (listed if isinstance(listed, list) else [listed])
        ]

    if specs:
        # Not through `.callbacks()`, which refuses a grid.
        built: Any = components.over_grid(build, specs)
        config.callbacks_class = built
        mix_into_learner(config, [each for listed in components.variants(built) for each in listed])


def _section(sections: dict[str, Any], name: str, known: Iterable[str]) -> dict[str, Any]:
    settings = sections.get(name) or {}
    if name == "framework" and isinstance(settings, str):
        settings = {"framework": settings}
    if not isinstance(settings, dict):
        raise ValueError(f"`{name}` must hold `key: value` lines, not {settings!r}.")
    _check_keys(f"`{name}`", settings, known)
    stop = settings.get("stop") or {}
    if not isinstance(stop, dict):
        raise ValueError(f"Write `stop: {{training_iteration: 100}}`, not `stop: {stop}`.")
    for key, value in {**settings, **stop}.items():
        if isinstance(value, str) and key != "name" and _NUMBER.fullmatch(value):
            raise ValueError(
                f"{key} is the text {value!r}. Take the quotes away to make it a number."
            )
    return dict(settings)


def _parameters(config_type: type, method: str) -> list[str]:
    """Each subclass's method takes its own arguments, and passes the rest on."""
    methods: list[Callable[..., object]] = [
        vars(c)[method] for c in config_type.__mro__ if method in vars(c)
    ]
    parameters = [p for each in methods for p in inspect.signature(each).parameters.values()]
    return list({p.name: None for p in parameters if p.kind != p.VAR_KEYWORD and p.name != "self"})


def _check_keys(where: str, settings: dict[Any, Any], known: Iterable[str]) -> None:
    names = list(known)
    for key in settings:
        if key not in names:
            raise ValueError(f"{where} has no key {key!r}. {checks.suggestion(key, names)}")
