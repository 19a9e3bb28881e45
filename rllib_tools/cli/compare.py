"""`rllib-tools compare`."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query import Query


@shared.picks_episodes
def compare(
    path: shared.Path,
    pick: "Query",
    other: Annotated[str | None, shared.argument(help="A second run to compare with.")] = None,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="Exit with 1 if B is worse, or 2 if unclear.")
    ] = False,
    margin: Annotated[
        float | None, typer.Option(min=0, help="A fall in return that still passes. By default 0.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Compare two iterations or two trials, seed by seed.

    Give --iteration or --trial twice. By default a trial's first iteration meets its last, and two
    trials meet at their last.

    Example: rllib-tools compare runs/my_run --iteration 4 --iteration 6
    """
    from rllib_tools.analysis import comparison, gate

    if margin is not None and not (fail_if_worse and math.isfinite(margin)):
        raise ValueError("--margin is a finite number, and goes with --fail-if-worse.")
    second = shared.open_episodes(other) if other is not None else None
    result = comparison.compare(
        *comparison.sides(shared.open_episodes(path, pick.incidents), second, pick)
    )
    verdict = gate.judge(result, margin or 0) if fail_if_worse else None
    if as_json:
        shared.print_json({**result, "verdict": verdict})
    else:
        print(comparison.describe(result))
        if verdict is not None:
            print(f"Verdict: {verdict.outcome}. {verdict.reason}")
    raise typer.Exit(verdict.exit_status if verdict else 0)
