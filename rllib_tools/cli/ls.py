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
    from rllib_tools.episodes.errors import OnlyIncidentsError

    try:
        episodes = shared.open_episodes(path, pick.incidents)
    except OnlyIncidentsError:
        episodes = shared.open_episodes(path, incidents=True)
        print("[]" if as_json else "There are no evaluations.")
    else:
        # A mean of the best few would pass for an evaluation's.
        each = each or bool(pick.best or pick.worst)
        entries = episodes.pick(pick, Scope.CURRENT if each else Scope.WITH_ABANDONED)
        if episodes.incidents:
            rows = listing.incident_rows(episodes, entries)
            table = f"{listing.describe_incidents(rows)}\n\n{listing.count_incidents(entries)}"
        elif each:
            rows = listing.episode_rows(episodes, entries)
            table = listing.describe_episodes(rows)
        else:
            rows = listing.evaluation_rows(episodes, entries)
            table = listing.describe_evaluations(rows, episodes.num_superseded)
        shared.print_json(rows) if as_json else print(table)
        if episodes.incidents:
            return
    if not as_json and (kept := episodes.incidents_beside(pick)):
        print(f"\n{listing.count_incidents(kept)} To list them, add --incidents.")
