"""What runners and learners send to the Algorithm's process, by way of `metrics_logger`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ray.rllib.utils.metrics import ALL_MODULES

from rllib_tools.capture.listener import Source

KEY = "rllib_tools_parcels"
WARNINGS = "warnings"


@dataclass(frozen=True)
class Parcel:
    channel: str
    source: Source
    contents: Any


def free_channel(name: str, taken: Iterable[str]) -> str:
    """Callbacks come in one order in all processes, so twins get the same numbers everywhere."""
    return f"{name}#{sum(other.rpartition('#')[0] == name for other in taken)}"


def post(metrics: Any, parcel: Parcel, *, from_learner: bool = False) -> None:
    # Algorithms take each top-level key of a learner's results for a module.
    metrics.log_value((ALL_MODULES, KEY) if from_learner else KEY, parcel, reduce="item_series")


def take(metrics: Any) -> list[Parcel]:
    """Takes the parcels out of a runner's logger."""
    if KEY not in metrics:
        return []
    parcels = list(metrics.peek(KEY, compile=False))
    metrics.delete(KEY)
    return parcels


def intercept(metrics: Any, receive: Callable[[Parcel], None]) -> None:
    """Takes parcels off as they reach the Algorithm's logger.

    Once merged, they would be in results and checkpoints, and in front of any callback before ours.
    """
    aggregate = metrics.aggregate

    def without_parcels(stats: Any) -> Any:
        if not isinstance(stats, dict):
            return stats
        if KEY in stats.get(ALL_MODULES, ()):
            return {**stats, ALL_MODULES: without_parcels(stats[ALL_MODULES])}
        if KEY not in stats:
            return stats
        for parcel in stats[KEY].peek(compile=False):
            receive(parcel)
        return {key: value for key, value in stats.items() if key != KEY}

    def aggregate_the_rest(stats_dicts: Any, **kwargs: Any) -> Any:
        return aggregate([without_parcels(stats) for stats in stats_dicts], **kwargs)

    metrics.aggregate = aggregate_the_rest
