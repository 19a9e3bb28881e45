"""Lays the values that a user gives over an env's config."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

# In a given dict, this key with a true value says that the dict is whole.
REPLACE = "__replace__"

T = TypeVar("T")
Config = Mapping[Any, Any]


def copied(value: T) -> T:
    """A copy of a config's dicts and lists. All else is shared: it may be a whole data set."""
    if isinstance(value, list):
        return cast(T, list(value))
    if not isinstance(value, dict):
        return value
    result = copy.copy(value)  # RLlib's EnvContext has attributes too
    for key, item in value.items():
        dict.__setitem__(result, key, copied(item))
    return result


def merged(base: Config, given: Config) -> dict[Any, Any]:
    """A copy of `base` with the given values. Nested dicts merge key by key, unless empty."""
    result = {} if given.get(REPLACE) else dict(base)
    for given_key, value in given.items():
        if given_key == REPLACE:
            continue
        key = _key_in(base, given_key)
        if isinstance(value, dict) and value:
            old = result.get(key)
            value = merged(old if isinstance(old, Mapping) else {}, value)
        result[key] = value
    return result


def with_value(base: Config, path: str, value: object) -> dict[Any, Any]:
    """A copy of `base` with a value at a path such as "market/volatility"."""
    first, _, rest = path.partition("/")
    if path in base or not rest:
        return merged(base, {path: value})
    key = _key_in(base, first)
    inner = base.get(key)
    if inner is not None and not isinstance(inner, Mapping):
        raise ValueError(
            f"Cannot set {path}: {first} is a {type(inner).__name__} in the env's config, and has "
            f"no keys. Give whole values for {first}."
        )
    return {**base, key: with_value(inner or {}, rest, value)}


def has_path(config: object, path: str) -> bool:
    """Whether a config has a value at a path such as "market/volatility"."""
    if not isinstance(config, Mapping):
        return False
    first, _, rest = path.partition("/")
    if _key_in(config, path) in config:
        return True
    return bool(rest) and has_path(config.get(_key_in(config, first)), rest)


def new_paths(given: Config, configs: Sequence[Config]) -> list[str]:
    paths = [path for path, _ in leaves(merged({}, given))]
    return [path for path in paths if not any(has_path(config, path) for config in configs)]


def leaves(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of a nested config with its path."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def _key_in(config: Config, given: object) -> object:
    """The config's own key for a given one. JSON can give the key 0 only as "0"."""
    if given in config:
        return given
    return next((key for key in config if str(key) == given), given)
