"""Gathers what hooks say in one process, on its way to the result."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from rllib_tools.episodes.episode import Episode
from rllib_tools.support import checks
from rllib_tools.support.log import describe_failure

E = TypeVar("E")
_FOLDS: dict[str, Callable[[float, float], float]] = {
    "mean": operator.add,
    "sum": operator.add,
    "min": lambda old, new: new if math.isnan(new) else min(old, new),
    "max": lambda old, new: new if math.isnan(new) else max(old, new),
    "last": lambda old, new: new,
}


class _Folded(NamedTuple):
    reduce: str
    total: float
    num_values: int


@dataclass
class HookOutput:
    """Values are folded as they come, so that a mean over runners is exact and memory is flat."""

    values: dict[str, _Folded] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    episodes: list[Episode] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.values or self.reasons or self.failures or self.episodes)

    def log(self, key: str, value: float, reduce: str, count: int = 1) -> None:
        key = str(key)
        if key in self.values:
            known, total, before = self.values[key]
            if known == reduce:
                self.values[key] = _Folded(
                    reduce, _FOLDS[reduce](total, float(value)), before + count
                )
            else:
                self.failures[key] = f"{key!r} is logged by {known} and by {reduce}. Use two keys."
            return
        checks.one_of("reduce", reduce, _FOLDS)
        self.values[key] = _Folded(reduce, float(value), count)

    def stop(self, reason: str) -> None:
        if reason not in self.reasons and len(self.reasons) < 10:
            self.reasons.append(reason)

    def call(self, hook: Callable[[E], object], event: E) -> None:
        """A mistake in a hook is reported once, and training goes on."""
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
