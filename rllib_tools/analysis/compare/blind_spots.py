"""Finds where a metric cannot see what it asks about, and would read that as all being well."""

import contextlib
from collections.abc import Iterator

from rllib_tools.analysis import statistics
from rllib_tools.analysis.compare.result import SetupDifference
from rllib_tools.analysis.compare.sides import Side
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.condition import Condition

# A series that is there at this share of steps is no flag of a rare event.
_NEARLY_ALWAYS = 0.5


def blind_spots(a: Side, b: Side, metric: Metric) -> Iterator[SetupDifference]:
    """Yields each series that only one side has, that is NaN, or that one step is taken for."""
    for doubt in a.episodes.step_doubts([*a.entries, *b.entries]):
        yield SetupDifference("metric", doubt)
    # A statistic of NaN is NaN, which shows by itself. A comparison with it is only false.
    hides_nan = not isinstance(syntax.lone_value(metric.text), syntax.Name)
    hides_nan = hides_nan and "nan" not in metric.text.lower().split()
    series = {name.text for name in Condition(metric.text).names if name.is_series}
    for name in map(syntax.quoted, sorted(series)):
        with contextlib.suppress(ValueError):  # text is never NaN, and a name may be in no episode
            present = _means(a, b, f"share({name} == {name})")
            for has, lacks in ("AB", "BA"):
                if present[has] > _NEARLY_ALWAYS and not present[lacks]:
                    text = f"{has} has {name} at most steps, and {lacks} at none. Was it renamed?"
                    yield SetupDifference("metric", text)
            for side, share in _means(a, b, f"{name} == nan").items() if hides_nan else ():
                if share:
                    text = f"{name} is NaN in {share:.0%} of the episodes of {side}."
                    yield SetupDifference("metric", text)


def _means(a: Side, b: Side, metric: str) -> dict[str, float]:
    scores = a.episodes.scores([*a.entries, *b.entries], Metric(metric))
    return {"A": statistics.mean(scores.of(a.entries)), "B": statistics.mean(scores.of(b.entries))}
