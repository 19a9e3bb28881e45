"""`rllib-tools compare`."""

import math
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Query


@shared.judges_episodes
def compare(
    path: shared.Path,
    pick: "Query",
    other: Annotated[str | None, shared.argument(help="A second run to compare with.")] = None,
    dip: Annotated[
        bool, typer.Option("--dip", help="Take the largest fall from an earlier best.")
    ] = False,
    keys: shared.Keys = None,
    exclude: shared.Exclude = None,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="Exit with 1 if B is worse, or 2 if unclear.")
    ] = False,
    margin: Annotated[
        float | None, typer.Option(min=0, help="By how much B may be worse and pass. By default 0.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Pass only if B is shown to be within the margin.")
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """Compare two iterations, trials or groups of runs, and say what changed.

    Give --iteration or --trial twice. By default a trial's first iteration meets its last, and two
    trials meet at their last. Two checkpoints of `evaluate --vary` meet under each condition.

    Example: rllib-tools compare runs/my_run --iteration 4 --iteration 6
    """
    from rllib_tools.analysis.compare import wording
    from rllib_tools.analysis.compare.comparison import compare
    from rllib_tools.analysis.compare.conditions import compare_by_condition
    from rllib_tools.analysis.compare.dip import compare_at_dip
    from rllib_tools.analysis.compare.gate import Gate
    from rllib_tools.analysis.compare.result import Comparison, ComparisonByCondition, NoDip
    from rllib_tools.analysis.compare.sides import pick_sides
    from rllib_tools.analysis.tables.step_table import Flattener

    if margin is not None and not (fail_if_worse and math.isfinite(margin)):
        raise ValueError("--margin is a finite number, and goes with --fail-if-worse.")
    if strict and not fail_if_worse:
        raise ValueError("--strict goes with --fail-if-worse.")
    if dip and (other or fail_if_worse):
        raise ValueError("--dip takes one path, and does not go with --fail-if-worse.")
    selection = Flattener(keys, exclude).selection
    episodes = shared.open_episodes(path, pick)
    second = None if other is None else shared.open_episodes(other, pick)

    result: Comparison | ComparisonByCondition | NoDip | None
    if dip:
        result = compare_at_dip(episodes, episodes.pick(pick), selection, pick.picked_by)
    else:
        result = compare_by_condition(episodes, second, pick)
    if result is None:
        result = compare(*pick_sides(episodes, second, pick), selection)
    if isinstance(result, ComparisonByCondition) and (keys or exclude):
        raise ValueError(
            "--keys and --exclude are for one condition. Give whole labels as --trial."
        )
    gate = Gate(margin or 0, strict)
    if fail_if_worse and isinstance(result, Comparison):
        result = gate.judge(result)
    elif fail_if_worse and isinstance(result, ComparisonByCondition):
        result = gate.judge_each(result)

    if as_json:
        shared.print_json(result.to_dict())
        if isinstance(result, NoDip):
            print(result.text, file=sys.stderr)
    else:
        print(wording.describe(result))
    raise typer.Exit(result.verdict.exit_status if result.verdict else 0)
