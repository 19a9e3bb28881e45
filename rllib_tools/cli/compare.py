"""`rllib-tools compare`."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Query


@shared.picks_episodes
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
        float | None, typer.Option(min=0, help="A fall in return that still passes. By default 0.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Compare two iterations, trials or groups of runs, and say what changed.

    Give --iteration or --trial twice. By default a trial's first iteration meets its last, and two
    trials meet at their last.

    Example: rllib-tools compare runs/my_run --iteration 4 --iteration 6
    """
    from rllib_tools.analysis.compare import comparison, gate, sides, wording
    from rllib_tools.analysis.tables.step_table import Flattener

    if margin is not None and not (fail_if_worse and math.isfinite(margin)):
        raise ValueError("--margin is a finite number, and goes with --fail-if-worse.")
    if dip and (other or fail_if_worse):
        raise ValueError("--dip takes one path, and does not go with --fail-if-worse.")
    selection, episodes = Flattener(keys, exclude).selection, shared.open_episodes(path, pick)
    if dip:
        result = comparison.compare_at_dip(episodes, episodes.pick(pick), selection)
    else:
        second = shared.open_episodes(other, pick) if other is not None else None
        result = comparison.compare(*sides.pick_sides(episodes, second, pick), selection)
    if result is None:
        print("null" if as_json else wording.NO_DIP)
        return
    verdict = gate.judge(result, margin or 0) if fail_if_worse else None
    if as_json:
        shared.print_json({**result, "verdict": verdict})
    else:
        print(wording.describe(result))
        if verdict is not None:
            print(f"Verdict: {verdict.outcome}. {verdict.reason}")
    raise typer.Exit(verdict.exit_status if verdict else 0)
