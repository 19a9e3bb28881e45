"""`rllib-tools ls`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_tools.cli import shared

if TYPE_CHECKING:
    from rllib_tools.analysis.query.picking import Episodes, Query
    from rllib_tools.runs.run import Runs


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
    """List evaluations, their episodes, runs that have none, or the settings of a sweep.

    Example: rllib-tools ls runs/my_run --episodes --iteration last
    """
    from rllib_tools.analysis.query.picking import NoMatchError
    from rllib_tools.analysis.query.sweep import Sweep
    from rllib_tools.analysis.query.trials import of_trials
    from rllib_tools.analysis.tables import listing
    from rllib_tools.episodes.errors import NoEpisodesError, OnlyIncidentsError
    from rllib_tools.runs.finding import open_runs

    if group and (each or pick.best or pick.worst or pick.incidents):
        raise ValueError("--group does not go with --episodes, --best, --worst or --incidents.")
    if group and not pick.iterations:
        pick = dataclasses.replace(pick, iterations=["last"])
    rows: list[dict[str, Any]] = []
    lines: list[str] = []
    runs = lack = None
    try:
        episodes = shared.open_episodes(path, pick)
        runs = episodes.runs
        # A mean of the best few would pass for an evaluation's.
        rows, lines = _table(episodes, pick, each or bool(pick.best or pick.worst), group)
        if pick.player:
            lines.append(f"Returns are those of {pick.player}.")
    except (NoEpisodesError, NoMatchError) as error:
        lack = error
    lists_incidents = lack is None and episodes.incidents
    runs = runs or open_runs(path)
    if not each and not lists_incidents:
        more_rows, more_lines = _by_training(runs, pick, group)
        rows, lines = rows + more_rows, lines + [""] * bool(lines and more_lines) + more_lines
    if lack is not None and not lines:
        if not isinstance(lack, OnlyIncidentsError):
            raise lack
        lines = ["There are no evaluations."]
    picked = of_trials(list(runs), pick.trials, runs, Sweep(runs))
    kept = [entry for run in picked for entry in run.incidents]
    if kept and not lists_incidents:
        lines.append(f"\n{listing.count_incidents(kept)} To list them, add --incidents.")
    if as_json:
        shared.print_json(rows)
    else:
        print(*lines, sep="\n")


def _by_training(
    runs: "Runs", pick: "Query", group: bool
) -> tuple[list[dict[str, Any]], list[str]]:
    """Like `_table`, if some runs have no evaluation episodes. A ranking is then of all runs."""
    from rllib_tools.analysis.tables import groups, training

    lacking = training.progress_of(runs, pick, only_unevaluated=True)
    if not lacking:
        return [], []
    if not group:
        rows = training.training_rows(runs, lacking)
        return rows, [training.describe_training(rows, lacking)]
    rows = []
    if any(each.chart for each in lacking):
        rows = training.ranked_rows(runs, training.progress_of(runs, pick, only_unevaluated=False))
    return rows, [
        *([groups.describe_groups(rows)] if rows else []),
        *training.describe_errors(lacking),
    ]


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
