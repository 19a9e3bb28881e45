"""The tables of `ls`."""

import dataclasses

from rllib_tools.analysis.query.picking import Episodes, NoMatchError, Query, Scope
from rllib_tools.analysis.query.players import silent_agent_notes
from rllib_tools.analysis.query.sweep import Sweep
from rllib_tools.analysis.tables import groups, listing, training
from rllib_tools.analysis.tables.groups import Row
from rllib_tools.api.picking import open_episodes
from rllib_tools.episodes.errors import NoEpisodesError, OnlyIncidentsError
from rllib_tools.runs.finding import open_runs
from rllib_tools.runs.run import Runs

# The rows for JSON, and the lines for the terminal.
Listing = tuple[list[Row], list[str]]


def list_runs(path: str, pick: Query, each: bool, group: bool) -> Listing:
    """Lists evaluations by default, episodes with `each`, and settings with `group`."""
    if group and (each or pick.best or pick.worst or pick.incidents):
        raise ValueError("--group does not go with --episodes, --best, --worst or --incidents.")
    if group and not pick.iterations:
        pick = dataclasses.replace(pick, iterations=["last"])
    rows: list[Row] = []
    lines: list[str] = []
    runs = lack = None
    try:
        episodes = open_episodes(path, pick)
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
    picked = Sweep(runs).pick_runs(pick.trials)
    kept = [entry for run in picked for entry in run.incidents]
    if kept and not lists_incidents:
        lines.append(f"\n{listing.count_incidents(kept)} To list them, add --incidents.")
    return rows, lines


def _by_training(runs: Runs, pick: Query, group: bool) -> Listing:
    """Like `_table`, if some runs have no evaluation episodes. A ranking is then of all runs."""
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


def _table(episodes: Episodes, pick: Query, each: bool, group: bool) -> Listing:
    """The table of the recorded episodes or incidents."""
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
