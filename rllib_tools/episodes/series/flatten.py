"""Flattens an episode to named series over its env steps."""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.episodes.episode import Episode, num_dropped
from rllib_tools.episodes.naming import FIELD_OF, Path, Selection, name_paths, printable, segment
from rllib_tools.episodes.snapshot import MAX_SMALL, NUMBERS, NotCopied, Opaque, is_wide, snapshot
from rllib_tools.episodes.stacking import as_float, by_key, stack
from rllib_tools.support.arguments import listing

ALL = Selection()
GROUPS = ("info", "obs", "action", "reward", "policy")
_CONTAINERS = (dict, list, tuple, np.ndarray)


class Time(str):
    """A numpy date or duration as text. A frame gives it back as `value`."""

    value: np.datetime64 | np.timedelta64

    def __new__(cls, value: Any) -> "Time":
        text = super().__new__(cls, value)
        text.value = value
        return text

    def __reduce__(self) -> tuple[object, ...]:
        return Time, (self.value,)


class Series(NamedTuple):
    """Values at the env steps where they were present. Step 0 is the reset."""

    steps: np.ndarray
    values: np.ndarray

    def stretches(self) -> list[tuple[int, int, Any]]:
        """The first step, last step and value of each run of equal values. A gap ends a run."""
        breaks = (np.diff(self.steps) > 1) | (self.values[1:] != self.values[:-1])
        edges = itertools.pairwise([0, *(np.flatnonzero(breaks) + 1), len(self.steps)])
        return [(int(self.steps[a]), int(self.steps[b - 1]), self.values[a]) for a, b in edges]


@dataclass
class Flat:
    """An episode's values by name."""

    numbers: dict[str, Series] = field(default_factory=dict)  # float64. A bool is 0 or 1
    texts: dict[str, Series] = field(default_factory=dict)  # everything else
    # The shape of each wide array that was not asked for.
    left_out: dict[str, tuple[int, ...]] = field(default_factory=dict)
    complaints: dict[str, str] = field(default_factory=dict)  # of patterns that matched nothing

    def warnings(self) -> dict[str, str]:
        found = dict(self.complaints)
        if self.left_out:
            shapes = listing(f"{name} {shape}" for name, shape in self.left_out.items())
            found[f"wide {list(self.left_out)}"] = (
                f"Images and wide arrays are left out: {shapes}. To have one, name it or a part "
                f"of it, as in keys=['*', {next(iter(self.left_out)) + '/*'!r}]."
            )
        return found


def flatten(episode: Episode, selection: Selection = ALL, *, exact: bool = False) -> Flat:
    """An episode's series by name. All that one `env.step` took and gave is at the same step.

    With `exact`, numbers keep their type, since float64 rounds large integers.
    """
    return flatten_several([episode], selection, exact=exact)


def flatten_several(
    episodes: Sequence[Episode],
    selection: Selection = ALL,
    groups: Iterable[str] = GROUPS,
    *,
    exact: bool = False,
) -> Flat:
    """Flattens episodes onto one axis, on which each takes up its `length + 1` steps."""
    multi_agent = episodes[0].agents is not None
    walker = _Walker(selection, multi_agent, exact)
    starts = np.cumsum([0, *(episode.length + 1 for episode in episodes)])
    for group in groups:
        _add_group(walker, group, episodes, starts)

    names = name_paths([*walker.numbers, *walker.texts, *walker.left_out, *walker.passed_over])
    flat = Flat()
    for found, kept, dtype in (
        (walker.numbers, flat.numbers, None if exact else np.float64),
        (walker.texts, flat.texts, object),
    ):
        for path, parts in found.items():
            if selection.allows(names[path], multi_agent):
                kept[names[path]] = _merge(parts, dtype)
    for path, shape in walker.left_out.items():
        if selection.allows(f"{names[path]}/0", multi_agent):
            flat.left_out[names[path]] = shape
    known = [f"{name}/*" if path in walker.left_out else name for path, name in names.items()]
    flat.complaints = selection.complaints(known, multi_agent)
    return flat


def _add_group(
    walker: "_Walker", group: str, episodes: Sequence[Episode], starts: np.ndarray
) -> None:
    """Adds one field of all episodes: at once where they are alike, and else one by one."""
    columns = [_kept(episode, FIELD_OF[group]) for episode in episodes]
    multi_agent = episodes[0].agents is not None
    every, resets = np.arange(starts[-1]), starts[:-1]
    if group == "info" and sum(len(column or ()) for column in columns) == starts[-1]:
        walker.add((group,), every, list(itertools.chain(*columns)))
    elif group in ("obs", "action") and len(columns) > 1 and _are_alike(columns):
        steps = every if group == "obs" else np.delete(every, resets)
        walker.add((group,), steps, np.concatenate(columns))
    elif group == "reward" and not multi_agent and _are_alike(columns) and columns[0].ndim == 1:
        walker.add_whole_rewards(np.delete(every, resets), columns)
    else:
        for episode, end, values in zip(episodes, starts[1:], columns, strict=True):
            if values is None or not len(values):
                continue
            steps = np.arange(end - len(values), end)
            if group == "policy":
                walker.add_policy(values, episode.length, end - episode.length)
            elif group == "reward":
                walker.add_rewards(steps, values, is_whole=len(values) == episode.length)
            else:
                walker.add((group,), steps, values)


def _are_alike(columns: list[Any]) -> bool:
    arrays = all(isinstance(column, np.ndarray) and len(column) for column in columns)
    return arrays and len({(column.dtype, column.shape[1:]) for column in columns}) == 1


def _kept(episode: Episode, field: str) -> Any:
    steps, dropped = getattr(episode, field), num_dropped(episode, field)
    return steps[dropped:] if dropped else steps


def _merge(parts: list[Series], dtype: type | None) -> Series:
    if len(parts) == 1:
        return parts[0] if dtype is None else Series(parts[0].steps, parts[0].values.astype(dtype))
    steps = np.concatenate([part.steps for part in parts])
    values: np.ndarray = np.concatenate([part.values for part in parts], dtype=dtype or object)
    order = np.argsort(steps)
    return Series(steps[order], values[order])


class _Walker:
    def __init__(self, selection: Selection, multi_agent: bool, exact: bool) -> None:
        self._selection = selection
        self._exact = exact
        self._multi_agent = multi_agent
        self.numbers: dict[Path, list[Series]] = defaultdict(list)
        self.texts: dict[Path, list[Series]] = defaultdict(list)
        self.left_out: dict[Path, tuple[int, ...]] = {}
        self.passed_over: dict[Path, None] = {}

    def add_rewards(self, steps: np.ndarray, rewards: Any, *, is_whole: bool) -> None:
        if self._multi_agent:
            for agent, at, values in by_key(steps, rewards):
                self._add_reward(("reward", agent), at, values, is_whole)
            rewards = [sum(map(as_float, step.values())) for step in rewards]
        self._add_reward(("reward",), steps, rewards, is_whole)

    def add_whole_rewards(self, steps: np.ndarray, by_episode: list[np.ndarray]) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            sums = [rewards.cumsum(dtype=np.float64) for rewards in by_episode]
        for name, parts in (("step", by_episode), ("cumulative", sums)):
            self.numbers["reward", name].append(Series(steps, np.concatenate(parts)))

    def add_policy(self, policy: dict[Any, Any], length: int, first_step: int) -> None:
        """Adds the policy's outputs, each at the step of the action that it led to."""
        groups: dict[Path, Any] = {("policy",): policy}
        if self._multi_agent:
            groups = {("policy", agent): own for agent, own in policy.items()}
        for path, outputs in groups.items():
            steps = first_step + outputs.get("steps", np.arange(length))
            for name, values in outputs.items():
                if name != "steps":
                    self._add_array((*path, name), steps, values)

    def _add_reward(self, path: Path, steps: np.ndarray, rewards: Any, is_whole: bool) -> None:
        plain = isinstance(rewards, np.ndarray) and rewards.ndim == 1
        values = np.array(rewards if plain else list(map(as_float, rewards)), dtype=np.float64)
        given = values
        if self._exact and set(map(type, rewards)) <= NUMBERS:
            given = np.array(list(rewards), object)
        self.numbers[(*path, "step")].append(Series(steps, given))
        if is_whole:
            with np.errstate(invalid="ignore", over="ignore"):
                self.numbers[(*path, "cumulative")].append(Series(steps, np.cumsum(values)))

    def add(self, path: Path, steps: np.ndarray, values: Any) -> None:
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            self._add_array(path, steps, values)
            return
        kinds = set(map(type, values))
        if kinds <= NUMBERS:
            numbers = np.array(values, object) if self._exact else _floats(values)
            self._add_array(path, steps, numbers)
        elif kinds == {dict}:
            for key, at, items in by_key(steps, values):
                if self._selection.may_reach((*path, key), self._multi_agent):
                    self.add((*path, key), at, items)
                else:
                    self.passed_over[(*path, key)] = None
        elif kinds == {np.ndarray} and not self._is_left_out(path, values[0]):
            stacked = stack(list(values))
            if isinstance(stacked, np.ndarray) and stacked.dtype.kind in "biuf":
                self._add_array(path, steps, stacked)
            else:
                self._add_mixed(path, steps, values)
        else:
            self._add_mixed(path, steps, values)

    def _add_array(self, path: Path, steps: np.ndarray, array: np.ndarray) -> None:
        is_whole_field = len(path) == (2 if self._multi_agent else 1)
        if array.ndim == 1 and path[0] != "info" and is_whole_field:
            array = array[:, None]  # a scalar observation is obs/0
        if array.ndim > 1 and self._is_left_out(path, array[0]):
            return
        for index in np.ndindex(array.shape[1:]):
            self.numbers[path + index].append(Series(steps, array[(slice(None), *index)]))

    def _add_mixed(self, path: Path, steps: np.ndarray, values: Any) -> None:
        sorts: dict[str, dict[int, object]] = defaultdict(dict)
        for step, value in zip(steps.tolist(), values, strict=True):
            if type(value) not in (*_CONTAINERS, Time):
                value = snapshot(value)
            if self._is_left_out(path, value):
                continue
            if isinstance(value, np.ndarray):
                value = _items(value)
            if isinstance(value, list | tuple):
                value = dict(enumerate(value))
            sort = "number" if type(value) in NUMBERS else "dict" if type(value) is dict else "text"
            sorts[sort][step] = value
        for sort, by_step in sorts.items():
            at, items = list(by_step), list(by_step.values())
            if sort == "text":
                texts = np.array([_text(item) for item in items], dtype=object)
                self.texts[path].append(Series(np.array(at), texts))
            else:
                self.add(path, np.array(at), items)

    def _is_left_out(self, path: Path, value: object) -> bool:
        if isinstance(value, NotCopied):
            self.left_out[path] = value.shape
            return True
        shape = _shape(value)
        wide = is_wide(value) if isinstance(value, np.ndarray) else math.prod(shape) > MAX_SMALL
        # What is inside an array that was asked for was asked for too.
        if not wide or self._selection.asks_for(_array_name(path), self._multi_agent):
            return False
        self.left_out[path] = shape
        return True


def _items(array: np.ndarray) -> object:
    """Like `tolist`, which would turn a time in nanoseconds into a bare number."""
    if array.dtype.kind not in "mM":
        return array.tolist()
    return [_items(array[i, ...]) for i in range(len(array))] if array.ndim else Time(array[()])


def _array_name(path: Path) -> str:
    while len(path) > 1 and isinstance(path[-1], int):
        path = path[:-1]
    return "/".join(map(segment, path))


def _shape(value: object) -> tuple[int, ...]:
    if isinstance(value, np.ndarray):
        return tuple(value.shape)
    if isinstance(value, list) and value:
        return (len(value), *_shape(value[0]))
    # A short tuple is the parts of a Tuple space, each of which is judged by itself.
    return (len(value),) if isinstance(value, tuple) else ()


def _floats(values: Any) -> np.ndarray:
    try:
        return np.array(values, dtype=np.float64)
    except OverflowError:  # a Python int can be larger than any float
        top = sys.float_info.max
        return np.array([min(max(v, -top), top) if type(v) is int else v for v in values], float)


def _text(value: object) -> str:
    if isinstance(value, str):
        return printable(value)
    return printable((value if isinstance(value, Opaque) else Opaque.of(value)).repr)
