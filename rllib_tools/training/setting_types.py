"""Checks the values of a config file against the types of RLlib's and Tune's own settings.

Those are not exact: a setting marked `int` may well take 0.5 or "auto". So only the kind of a
value is checked: a number, a bool, text, a list or a mapping.
"""

import collections.abc
import dataclasses
import difflib
import inspect
import re
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from rllib_tools.support import arguments, imports
from rllib_tools.support.grids import is_grid, variants
from rllib_tools.support.log import logger
from rllib_tools.training.yaml_file import Keys, SettingError

_NUMBER, _BOOL = "a number", "true or false"
_TEXT, _LIST, _MAPPING = "text", "a list", "`key: value` lines"
_QUOTED_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NUMBER_WITH_COMMA = re.compile(r"[-+]?\d[\d.]*(,\d+)+")
_COUNT = re.compile(
    r"(evaluation_)?num_(env_runners|envs_per_env_runner|learners|epochs)|evaluation_duration"
    r"|.*(_interval|batch_size(_per_learner)?|fragment_length)"
)
_AT_LEAST_ONE = ("evaluation_duration", "num_envs_per_env_runner", "train_batch_size_per_learner")


def annotations_of(functions: Iterable[Any]) -> dict[str, object]:
    parameters = [p for each in functions for p in inspect.signature(each).parameters.values()]
    return {
        p.name: p.annotation
        for p in reversed(parameters)
        if p.kind != p.VAR_KEYWORD and p.name != "self"
    }


def check_settings(
    keys: Keys, settings: object, annotations: Mapping[str, object], defaults: Mapping[str, object]
) -> dict[str, Any]:
    """Returns a copy of the settings that `keys` lead to, or raises at the first mistake."""
    where = f"`{keys[-1]}`" if keys else "The file"
    if not isinstance(settings, dict):
        raise SettingError(keys, f"{where} must hold `key: value` lines, not {settings!r}.")
    for key, value in settings.items():
        if key not in annotations:
            hint = arguments.suggestion(key, annotations)
            if isinstance(key, int):
                hint = "Within braces a comma ends a value, so write numbers without one."
            raise SettingError((*keys, key), f"{where} has no key {key!r}. {hint}")
        kinds = _kinds(annotations[key])
        kind_of_default = _kind(defaults.get(key))
        if kinds and kind_of_default:
            kinds.add(kind_of_default)
        for each in _choices(value):
            _check_value((*keys, key), each, kinds)
    return dict(settings)


def check_stop(stop: object) -> None:
    if not isinstance(stop, dict):
        raise SettingError(
            ("run", "stop"), f"Write `stop: {{training_iteration: 100}}`, not `stop: {stop}`."
        )
    names = {key: float for key in stop if isinstance(key, str)}
    check_settings(("run", "stop"), stop, names, {})


def check_model_config(keys: Keys, given: Any, defaults: Mapping[str, object]) -> None:
    """Checks `model_config`. An unknown key only gets a warning: a user's module may read it."""
    known: dict[str, object] = {f.name: f.type for f in dataclasses.fields(DefaultModelConfig)}
    known = {**dict.fromkeys(defaults, Any), **known}
    for settings in _choices(given):
        others = [key for key in settings if key not in known] if isinstance(settings, dict) else []
        for key in others:
            if not difflib.get_close_matches(str(key), known, cutoff=0.85):
                logger.warning("RLlib's own modules do not read the model_config key %r.", key)
                known[key] = Any
        check_settings(keys, settings or {}, known, {})


def _choices(value: object) -> list[Any]:
    return variants(value) if is_grid(value) else [value]


def _check_value(keys: Keys, value: object, kinds: set[str]) -> None:
    key, kind = str(keys[-1]), _kind(value)
    if isinstance(value, str) and (not kinds or _NUMBER in kinds):
        if _QUOTED_NUMBER.fullmatch(value):
            fix = "Take the quotes away to make it a number."
            raise SettingError(keys, f"{key} is the text {value!r}. {fix}")
        if _NUMBER_WITH_COMMA.fullmatch(value):
            fix = "Write a number without commas, with a point for decimals."
            raise SettingError(keys, f"{key} is the text {value!r}. {fix}")
    is_count = _NUMBER in kinds and _COUNT.fullmatch(key) is not None
    if is_count and kind == _NUMBER:
        least = 1 if key in _AT_LEAST_ONE else 0
        if not isinstance(value, int) or value < least:
            raise SettingError(keys, f"{key} must be a whole number, {least} or more, not {value}.")
    # Where a number is wanted, the only text that RLlib knows is "auto".
    fitting = kinds - {_TEXT} if is_count else kinds
    excused = (
        imports.is_import_path(value)
        or (value == "auto" and _NUMBER in kinds)
        or (value in (0, 1) and _BOOL in kinds)
    )
    if kinds and kind and kind not in fitting and not excused:
        fix = " Put it in quotes." if fitting == {_TEXT} and kind in (_NUMBER, _BOOL) else ""
        raise SettingError(
            keys, f"{key} must be {' or '.join(sorted(fitting))}, not {value!r}.{fix}"
        )


def _kind(value: object) -> str | None:
    return next(iter(_kinds(type(value))), None)


def _kinds(annotation: object) -> set[str]:
    """The kinds of value that a type allows. Empty if we cannot tell."""
    origin = typing.get_origin(annotation) or annotation
    if origin in (typing.Union, types.UnionType):
        parts = [each for each in typing.get_args(annotation) if each is not type(None)]
        found = [_kinds(each) for each in parts]
        return set().union(*found) if all(found) else set()
    if origin is typing.Literal:
        return set(filter(None, map(_kind, typing.get_args(annotation))))
    if origin in (set, collections.abc.Collection, collections.abc.Container):
        return {_LIST, _MAPPING}
    for classes, kind in (
        (bool, _BOOL),
        (int | float, _NUMBER),
        (str, _TEXT),
        (list | tuple | collections.abc.Sequence, _LIST),
        (Mapping, _MAPPING),
    ):
        if isinstance(origin, type) and issubclass(origin, classes):
            return {kind}
    return set()
