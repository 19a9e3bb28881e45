"""`rllib-tools ls`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query import Query


@shared.picks_episodes
def ls(
    path: shared.Path,
    pick: "Query",
    each: Annotated[bool, typer.Option("--episodes", help="List episodes.")] = False,
    as_json: shared.Json = False,
) -> None:
    """List evaluations, or their episodes.

    Example: rllib-tools ls runs/my_run --episodes --iteration last
    """
    from rllib_tools.analysis import listing
    from rllib_tools.analysis.query import Scope

    episodes = shared.open_episodes(path)
    # A mean of the best few would pass for an evaluation's.
    each = each or bool(pick.best or pick.worst)
    entries = episodes.pick(pick, Scope.CURRENT if each else Scope.WITH_ABANDONED)
    rows = (listing.episode_rows if each else listing.evaluation_rows)(episodes, entries)
    if as_json:
        shared.print_json(rows)
    elif each:
        print(listing.describe_episodes(rows))
    else:
        print(listing.describe_evaluations(rows, episodes.num_superseded))
