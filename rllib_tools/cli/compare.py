import sys
from typing import Annotated

import typer

from rllib_tools.cli import shared


@shared.picks_episodes
def compare(
    path: shared.Path,
    pick: shared.Pick,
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
        float | None, typer.Option(min=0, help="By how much B may be worse and pass.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Take 50 episodes, and no margin by default.")
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """Compare two iterations, trials or groups of runs, and say what changed.

    Give --iteration or --trial twice. By default a trial's first iteration meets its last, and two
    trials meet at their last. Two checkpoints of `evaluate --vary` meet under each condition.

    Example: rllib-tools compare runs/my_run --iteration 4 --iteration 6
    """
    from rllib_tools.analysis.compare.result import NoDip
    from rllib_tools.api.compare import compare

    result = compare(
        path,
        other,
        dip=dip,
        keys=keys,
        exclude=exclude,
        fail_if_worse=fail_if_worse,
        margin=margin,
        strict=strict,
        **pick,
    )
    shared.print_result(result, as_json)
    if as_json and isinstance(result, NoDip):
        print(result, file=sys.stderr)
    raise typer.Exit(result.verdict.exit_status if result.verdict else 0)
