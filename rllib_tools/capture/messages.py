"""What runners and learners send to the Algorithm's process, by way of `metrics_logger`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ray.rllib.utils.metrics import ALL_MODULES
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools.capture.listener import Source
from rllib_tools.compat.types import Result
from rllib_tools.support.log import WarnOnce

KEY = "rllib_tools_messages"
# Algorithms take each top-level key of a learner's results for a module.
LEARNER_KEY = (ALL_MODULES, KEY)
WARNINGS = "warnings"


@dataclass(frozen=True)
class Message:
    """What a listener or a learner's hook has collected, for the feature on that channel."""

    channel: str
    source: Source
    contents: Any


def free_channel(name: str, taken: Iterable[str]) -> str:
    """A channel of this name with the next free number, such as `LogResults()#0`.

    Callbacks come in one order in all processes, so twins get the same numbers everywhere.
    """
    twins = [other for other in taken if other.rpartition("#")[0] == name]
    return f"{name}#{len(twins)}"


def post(metrics: MetricsLogger, message: Message, key: str | tuple[str, str] = KEY) -> None:
    metrics.log_value(key, message, reduce="item_series")


def log_if_warnings(message: Message, warn: WarnOnce) -> None:
    """Receives a message outside a run, where the old run's callbacks have no features."""
    if message.channel == WARNINGS:
        warn.each(message.contents)


def take(metrics: MetricsLogger) -> list[Message]:
    if KEY not in metrics:
        return []
    found = list(metrics.peek(KEY, compile=False))
    metrics.delete((KEY,))
    return found


def split_off(stats: Result) -> tuple[list[Message], Result]:
    if not isinstance(stats, dict):
        return [], stats
    if KEY in stats.get(ALL_MODULES, ()):
        found, rest = split_off(stats[ALL_MODULES])
        return found, {**stats, ALL_MODULES: rest}
    found = list(stats[KEY].peek(compile=False)) if KEY in stats else []
    return found, {key: value for key, value in stats.items() if key != KEY}
