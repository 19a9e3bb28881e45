"""Finds the keys of a config that the env does not read, such as misspelt ones.

An env may read a key with a default, copy its config, or hand it to another program. So a key
counts as read if the env is seen to look it up, if its code looks it up anywhere, or if the env
behaves otherwise without it.
"""

import ast
import contextlib
import dataclasses
import difflib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.wrappers import layers
from rllib_tools.support import env_config

_NUM_STEPS = 20
_LOOK_UPS = ("get", "pop", "setdefault")


class _Key(str):
    """A key that notes when it is looked up, also in a copy of its dict or as a keyword."""

    is_read = False

    def __eq__(self, other: object) -> bool:
        is_equal = str.__eq__(self, other) is True
        self.is_read |= is_equal and not isinstance(other, _Key)
        return is_equal

    __hash__ = str.__hash__

    def __deepcopy__(self, memo: object) -> "_Key":
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        self.is_read = True  # by another process, for all we know
        return str, (str.__str__(self),)


def refuse_unread(recipes: Iterable[Recipe], paths: Sequence[str]) -> None:
    """Raises ValueError, with a near name, for a path such as "market/size" that no env reads."""
    unread = list(paths)
    names: set[str] = set()
    for recipe in recipes if unread else ():
        unread, own = _try_out(recipe, unread)
        names |= own
        if not unread:
            return
    for path in unread[:1]:
        near = _nearest(path, names)
        hint = f"Did you mean {near[0]!r}?" if near else "Check its spelling, or leave it out."
        raise ValueError(f"The env does not read {path!r} from its config. {hint}")


def _try_out(recipe: Recipe, paths: list[str]) -> tuple[list[str], set[str]]:
    """Returns the paths that the env does not read, and the names that it may have."""
    keys: dict[str, _Key] = {}
    marked = _changed(recipe.env_config, paths, lambda path, key: keys.setdefault(path, _Key(key)))
    try:
        course, code = _play(recipe, marked)
    except ValueError:  # a library may refuse such keys. A real fault shows when the env is played
        return [], set()
    trees = list(_sources([*code, getattr(recipe.env, "creator", recipe.env), *recipe.callbacks]))
    looked_up = {name for tree in trees for name in _looked_up(tree)}
    own = (path.rpartition("/")[2] for path, _ in env_config.leaves(recipe.env_config))
    names = {*own, *looked_up, *(name for tree in trees for name in _names(tree))}

    def has_no_effect(path: str) -> bool:
        if _play(recipe, _changed(recipe.env_config, [path], lambda *_: None))[0] == course:
            return True
        # An env that ignores its seed plays otherwise each time, so only a near name tells.
        return bool(_nearest(path, names)) and _play(recipe, marked)[0] != course

    unread = []
    for path, key in keys.items():
        if not key.is_read and str.__str__(key) not in looked_up:
            with contextlib.suppress(ValueError):
                unread += [path] if has_no_effect(path) else []
    return unread, names


def _nearest(path: str, names: set[str]) -> list[str]:
    key = path.rpartition("/")[2]
    return difflib.get_close_matches(key, sorted(names - {key}), n=1)


def _changed(
    config: Mapping[Any, Any],
    paths: list[str],
    change: Callable[[str, str], str | None],
    prefix: str = "",
) -> dict[Any, Any]:
    """A copy of a config with other keys at these paths. A key that becomes None is left out."""
    result = {}
    for key, value in config.items():
        path = f"{prefix}{key}"
        if any(each.startswith(f"{path}/") for each in paths) and isinstance(value, dict):
            value = _changed(value, paths, change, f"{path}/")
        if path not in paths or not isinstance(key, str):
            result[key] = value
        elif (changed := change(path, key)) is not None:
            result[changed] = value
    return result


def _play(recipe: Recipe, config: dict[str, Any]) -> tuple[str, list[type]]:
    """Takes a few random steps. Returns a digest of them, and the classes of the env's layers."""
    env: Any = dataclasses.replace(recipe, env_config=config).build(Episode(length=0))
    course = []
    # If the env raises or exits, the steps so far will do.
    with contextlib.closing(env), contextlib.suppress(Exception, SystemExit):
        observation, _ = env.reset(seed=0)
        course.append(fingerprint(observation))
        for number in range(_NUM_STEPS):
            observation, *rest = env.step(_random_action(env, observation, number))
            course.append(fingerprint([observation, *rest]))
            if any(flag.get("__all__") if isinstance(flag, dict) else flag for flag in rest[1:3]):
                break
    return fingerprint(course), [kind for each in layers(env) for kind in type(each).__mro__]


def _random_action(env: Any, observation: Any, seed: int) -> object:
    def sample(space: Any) -> object:
        space.seed(seed)
        return space.sample()

    if hasattr(env, "get_action_space"):
        return {agent: sample(env.get_action_space(agent)) for agent in observation}
    return sample(env.action_space)


def _sources(code: list[object]) -> Iterator[ast.AST]:
    """Yields the modules that define these classes and functions, as far as they can be read."""
    modules = dict.fromkeys(map(inspect.getmodule, code))
    for module in filter(None, modules):
        if module.__name__.partition(".")[0] not in ("rllib_tools", "ray", "gymnasium", "typing"):
            with contextlib.suppress(OSError, TypeError, SyntaxError):
                yield ast.parse(inspect.getsource(module))


def _looked_up(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(slice=ast.Constant(str(key)), ctx=ast.Load()):
                yield key
            case ast.Call(ast.Attribute(attr=how), [ast.Constant(str(key)), *_]) if (
                how in _LOOK_UPS
            ):
                yield key
            case ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()]):
                yield key


def _names(tree: ast.AST) -> Iterator[str]:
    """Yields what else may name a setting: texts, arguments and the fields of classes."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.Constant(str(name))
                | ast.arg(name)
                | ast.keyword(str(name))
                | ast.AnnAssign(ast.Name(name))
            ):
                yield name
