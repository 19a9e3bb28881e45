"""Collects the values, stop requests and failures of the hooks in one process."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from rllib_tools.episodes.episode import Episode
from rllib_tools.support import arguments
from rllib_tools.support.log import describe_failure

E = TypeVar("E")
_MAX_REASONS = 10
_FOLDS: dict[str, Callable[[float, float], float]] = {
    "mean": operator.add,
    "sum": operator.add,
    "min": lambda old, new: new if math.isnan(new) else min(old, new),
    "max": lambda old, new: new if math.isnan(new) else max(old, new),
    "last": lambda old, new: new,
}


class _Folded(NamedTuple):
    """All values that were logged to one key, folded into one by `reduce`."""

    reduce: str
    total: float
    num_values: int


@dataclass
class HookOutput:
    """The logged values, stop reasons and failures of hooks, and the episodes of an evaluation.

    Values are folded as they come, so that a mean over runners is exact and memory stays flat.
    """

    values: dict[str, _Folded] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    episodes: list[Episode] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.values or self.reasons or self.failures or self.episodes)

    def log(self, key: str, value: float, reduce: str, count: int = 1) -> None:
        """Folds in a value, which may itself be the fold of `count` values."""
        key = str(key)
        old = self.values.get(key)
        if old is None:
            arguments.one_of("reduce", reduce, _FOLDS)
            self.values[key] = _Folded(reduce, float(value), count)
        elif old.reduce == reduce:
            total = _FOLDS[reduce](old.total, float(value))
            self.values[key] = _Folded(reduce, total, old.num_values + count)
        else:
            self.failures[key] = f"{key!r} is logged by {old.reduce} and by {reduce}. Use two keys."

    def stop(self, reason: str) -> None:
        if reason not in self.reasons and len(self.reasons) < _MAX_REASONS:
            self.reasons.append(reason)

    def call(self, hook: Callable[[E], object], event: E) -> None:
        """Calls a hook. If it raises, that is noted once, and training goes on."""
        try:
            hook(event)
        except Exception:
            name = hook.__qualname__
            if name not in self.failures:
                self.failures[name] = describe_failure(name)

    def merge(self, other: "HookOutput") -> None:
        for key, (reduce, total, count) in other.values.items():
            self.log(key, total, reduce, count)
        for reason in other.reasons:
            self.stop(reason)
        self.failures.update(other.failures)
        self.episodes += other.episodes

    def take_values(self) -> dict[str, float]:
        values, self.values = self.values, {}
        return {
            key: total / count if how == "mean" else total
            for key, (how, total, count) in values.items()
        }
