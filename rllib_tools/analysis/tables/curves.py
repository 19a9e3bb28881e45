"""The metrics that the page offers for its chart, and a metric's mean over an evaluation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.metrics import RETURN, SUCCESS, Scores
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.where import syntax
from rllib_tools.episodes.episode import ENDINGS
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry

_NUM_SAMPLES = 5
_STATISTICS = ("mean", "max", "min", "last", "sum")


def suggestions(episodes: Episodes, entries: Sequence[Entry], selection: Selection) -> list[str]:
    """Metrics that a sample of these episodes has, the most telling first."""
    found = [RETURN.text, "length"]
    if any(entry.success is not None for entry in entries):
        found.append(SUCCESS.text)
    agents = dict.fromkeys(agent.name for entry in entries for agent in entry.agents or ())
    found += [syntax.quoted(f"return/{agent}") for agent in agents if syntax.can_quote(agent)]
    endings = {entry.ending for entry in entries}
    found += [f'ending == "{ending}"' for ending in ENDINGS if ending in endings]

    sample = entries[:: -math.ceil(len(entries) / _NUM_SAMPLES)]
    names: list[str] = []
    for _, batch in episodes.batches(sample, selection, None):
        names += batch.flat.numbers
    for name in dict.fromkeys(names):
        if syntax.can_quote(name) and not name.startswith("reward/"):
            found += [f"{statistic}({syntax.quoted(name)})" for statistic in _STATISTICS]
    return found


class Point(NamedTuple):
    """One evaluation's mean, over the `num_values` of its episodes that have the metric."""

    mean: float | None
    interval: statistics.Interval
    all_equal: bool
    num_values: int
    num_not_finite: int

    @classmethod
    def of(cls, entries: Sequence[Entry], scores: Scores) -> "Point":
        """Sums up the scores of one evaluation's entries."""
        values = scores.of(entries)
        estimate = statistics.Estimate.of(values, scores.is_share)
        return cls(
            mean=estimate.mean if values else None,
            interval=estimate.interval,
            all_equal=estimate.all_equal,
            num_values=len(values),
            num_not_finite=sum(not math.isfinite(value) for value in values),
        )
