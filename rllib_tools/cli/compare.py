"""`rllib-tools compare`."""

from typing import TYPE_CHECKING, Annotated

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query import Query


@shared.picks_episodes
def compare(
    path: shared.Path,
    pick: "Query",
    other: Annotated[str | None, shared.argument(help="A second run to compare with.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Compare two iterations or two trials, seed by seed.

    Give --iteration or --trial twice. By default a trial's first iteration meets its last, and two
    trials meet at their last.

    Example: rllib-tools compare runs/my_run --iteration 4 --iteration 6
    """
    from rllib_tools.analysis import comparison

    second = shared.open_episodes(other) if other is not None else None
    result = comparison.compare(*comparison.sides(shared.open_episodes(path), second, pick))
    if as_json:
        shared.print_json(result)
    else:
        print(comparison.describe(result))
