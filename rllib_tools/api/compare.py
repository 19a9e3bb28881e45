"""`compare`, which sets two evaluations side by side."""

from collections.abc import Sequence
from typing import Any

from rllib_tools.analysis.compare import comparison
from rllib_tools.analysis.compare.comparison import compare_by_condition
from rllib_tools.analysis.compare.dip import compare_at_dip
from rllib_tools.analysis.compare.gate import Gate
from rllib_tools.analysis.compare.result import Comparison, ComparisonByCondition, NoDip
from rllib_tools.analysis.compare.sides import pick_sides
from rllib_tools.analysis.tables.step_table import Flattener
from rllib_tools.api.picking import open_episodes, query_of
from rllib_tools.support import arguments
from rllib_tools.support.paths import Readable


def compare(
    path: Readable,
    other: "Readable | None" = None,
    *,
    dip: bool = False,
    keys: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    fail_if_worse: bool = False,
    margin: float | None = None,
    strict: bool = False,
    **pick: Any,
) -> Comparison | ComparisonByCondition | NoDip:
    """Compares two iterations, trials or groups of runs, as `rllib-tools compare` does.

    The result prints as the command does, and `to_dict()` gives its JSON. With `fail_if_worse`,
    nothing is raised: its `verdict.outcome` is "not worse", "worse" or "cannot tell".

    Args:
        path: An episode file, a run or an experiment.
        other: A second path, for side B.
        dip: Compares the two evaluations around a run's largest fall from an earlier best.
        keys: Glob patterns of the series in which to look for changes.
        exclude: Glob patterns of series to leave out.
        fail_if_worse: Adds the gate's verdict on the return and on success, or on the `metric` or
            `cost` that is given.
        margin: By how much B may be worse and pass. By default a clear fall fails, and B passes
            if a large one is ruled out.
        strict: Requires 50 episodes on each side to pass, and makes the default margin 0.
        **pick: The options that pick and judge episodes, as in `trial=["old", "new"]`,
            `iteration=[4, 6]` or `metric="success"`.
    """
    query = query_of(pick)
    if margin is not None:
        arguments.finite_number("--margin", margin, least=0)
    if not fail_if_worse and (strict or margin is not None):
        raise ValueError(f"{'--strict' if strict else '--margin'} goes with --fail-if-worse.")
    if dip and (other is not None or fail_if_worse):
        raise ValueError("--dip takes one path, and does not go with --fail-if-worse.")
    selection = Flattener(keys, exclude).selection
    episodes = open_episodes(path, query)
    if dip:
        return compare_at_dip(episodes, episodes.pick(query), selection, query.picked_by)

    second = None if other is None else open_episodes(other, query)
    names_metric = pick.get("metric") is not None or pick.get("cost") is not None
    judges_success = fail_if_worse and not names_metric
    gate = Gate(margin, strict, judges_success)
    by_condition = compare_by_condition(episodes, second, query, judges_success=judges_success)
    if by_condition is None:
        a, b = pick_sides(episodes, second, query)
        result = comparison.compare(a, b, selection, judges_success=judges_success)
        return gate.judge(result) if fail_if_worse else result
    if keys or exclude:
        raise ValueError(
            "--keys and --exclude are for one condition. Give whole labels as --trial."
        )
    return gate.judge_each(by_condition) if fail_if_worse else by_condition
