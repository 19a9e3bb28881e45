"""`rllib-tools ls`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Query


@shared.picks_episodes
def ls(
    path: shared.Path,
    pick: "Query",
    each: Annotated[bool, typer.Option("--episodes", help="List episodes.")] = False,
    group: Annotated[
        bool, typer.Option("--group", help="Join trials that differ only in their seed, and rank.")
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """List evaluations, their episodes, or the settings of a sweep.

    Example: rllib-tools ls runs/my_run --episodes --iteration last
    """
    from rllib_tools.analysis.query.picking import Scope
    from rllib_tools.analysis.tables import groups, listing
    from rllib_tools.episodes.errors import OnlyIncidentsError

    if group and (each or pick.best or pick.worst or pick.incidents):
        raise ValueError("--group does not go with --episodes, --best, --worst or --incidents.")
    if group and not pick.iterations:
        pick = dataclasses.replace(pick, iterations=["last"])
    try:
        episodes = shared.open_episodes(path, pick)
    except OnlyIncidentsError:
        episodes = shared.open_episodes(path, dataclasses.replace(pick, incidents=True))
        print("[]" if as_json else "There are no evaluations.")
    else:
        # A mean of the best few would pass for an evaluation's.
        each = each or bool(pick.best or pick.worst)
        scope = Scope.CURRENT if each or group else Scope.WITH_ABANDONED
        entries = list(picked := episodes.pick_with_steps(pick, scope))
        if episodes.incidents:
            rows = listing.incident_rows(episodes, entries)
            table = f"{listing.describe_incidents(rows)}\n\n{listing.count_incidents(entries)}"
        elif group:
            rows = groups.group_rows(groups.group_runs(episodes, entries))
            table = groups.describe_groups(rows)
        elif each:
            rows = listing.episode_rows(episodes, picked)
            table = listing.describe_episodes(rows)
        else:
            rows = listing.evaluation_rows(episodes, entries)
            table = listing.describe_evaluations(rows, episodes.num_superseded)
        if pick.player:
            table += f"\nReturns are those of {pick.player}."
        shared.print_json(rows) if as_json else print(table)
        if episodes.incidents:
            return
    if not as_json and (kept := episodes.incidents_beside(pick)):
        print(f"\n{listing.count_incidents(kept)} To list them, add --incidents.")
