"""`rllib-tools ls`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Episodes, Query


@shared.judges_episodes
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
    from rllib_tools.analysis.tables import listing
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
        rows, lines = _table(episodes, pick, each or bool(pick.best or pick.worst), group)
        if pick.player:
            lines.append(f"Returns are those of {pick.player}.")
        if as_json:
            shared.print_json(rows)
        else:
            print(*lines, sep="\n")
        if episodes.incidents:
            return
    kept = [] if as_json else episodes.incidents_beside(pick)
    if kept:
        print(f"\n{listing.count_incidents(kept)} To list them, add --incidents.")


def _table(
    episodes: "Episodes", pick: "Query", each: bool, group: bool
) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows for the JSON, and the lines for the terminal."""
    from rllib_tools.analysis.query.picking import Scope
    from rllib_tools.analysis.query.team_success import silent_agent_notes
    from rllib_tools.analysis.tables import groups, listing

    picked = episodes.pick_with_steps(
        pick, Scope.CURRENT if each or group else Scope.WITH_ABANDONED
    )
    entries = list(picked)
    if episodes.incidents:
        rows = listing.incident_rows(episodes, entries)
        return rows, [listing.describe_incidents(rows), "", listing.count_incidents(entries)]
    if group:
        scores = episodes.scores(entries)
        joined = groups.group_runs(episodes, episodes.copies.distinct(entries))
        success = episodes.quick_success(entries)
        rows = groups.group_rows(joined, scores, pick.picked_by, success)
        return rows, [
            groups.describe_groups(rows),
            *scores.notes(entries),
            *episodes.zero_sum_notes(entries),
        ]
    if each:
        rows = listing.episode_rows(episodes, picked)
        return rows, [listing.describe_episodes(rows, pick.metric.text)]
    rows = listing.evaluation_rows(episodes, entries)
    lines = [listing.describe_evaluations(rows, len(episodes.superseded))]
    if pick.picked_by:
        lines.append(f"These figures are only of the episodes picked by {pick.picked_by}.")
    lines += [*episodes.step_doubts(entries), *silent_agent_notes(entries, episodes.stored)]
    return rows, [*lines, *episodes.zero_sum_notes(entries)]
