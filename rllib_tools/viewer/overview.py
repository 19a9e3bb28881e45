"""What the page shows of whole runs: trials, groups, curves and the table of episodes."""

import math
import shlex
from collections import Counter, defaultdict
from typing import Any

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.commands import options_for
from rllib_tools.analysis.query.metrics import Scores, return_scores
from rllib_tools.analysis.query.picking import score
from rllib_tools.analysis.query.sweep import describe_value, readable_names
from rllib_tools.analysis.query.where.search import Picked
from rllib_tools.analysis.tables import groups
from rllib_tools.analysis.tables.curves import Point
from rllib_tools.episodes.episode import SUMMARY_TABLE
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.paths import describe
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.numbers import exact, exact_list

Data = dict[str, Any]
_MAX_WARNINGS = 10
_COLUMNS = [field for field in SUMMARY_TABLE if field.column]


def overview(contents: Contents) -> Data:
    """All that the page needs for its first screen."""
    by_trial: dict[str, list[list[Entry]]] = defaultdict(list)
    for (trial, _), own in contents.evaluations.items():
        by_trial[trial].append(own)
    marks = _incident_marks(contents)
    counts = Counter(map(contents.trial_of, contents.incidents))
    latest = [entry for own in by_trial.values() for entry in own[-1]]
    returns = return_scores(contents.entries)
    settings = [contents.episodes.sweep.shown_of(own[-1][0]) for own in by_trial.values()]
    columns = readable_names(settings) if settings else []
    path, player = describe(contents.scanner.path), contents.pick.player
    return {
        "path": path,
        "quoted_path": shlex.quote(path),
        "player": player and str(player),
        "columns": [{"name": field.column, "kind": field.kind.__name__} for field in _COLUMNS],
        "num_episodes": len(contents.entries),
        "num_incidents": len(contents.incidents),
        "first_episode": first_key(contents),
        "trials": [
            _trial(contents, name, by_trial.get(name, []), returns, columns)
            | {"incidents": counts[name]}
            for name in {**by_trial, **counts}
        ],
        "groups": _groups(contents, latest) if len(by_trial) > 1 else None,
        "incidents": marks,
        "interval_note": statistics.NOTE,
        "notes": _notes(contents),
    }


def first_key(contents: Contents) -> str | None:
    """Where the page opens: the first trial's latest worst episode, or the latest incident."""
    if contents.evaluations:
        first, _ = next(iter(contents.evaluations))
        last = [own for (trial, _), own in contents.evaluations.items() if trial == first][-1]
        return contents.keys[min(last, key=score)]
    latest = max(contents.incidents, key=lambda entry: entry.written_at or "", default=None)
    return None if latest is None else contents.keys[latest]


def curve(contents: Contents, scores: Scores) -> list[Data]:
    """A point for each evaluation."""
    points = []
    for (trial, iteration), own in contents.evaluations.items():
        point = Point.of(own, scores)
        points.append(
            {
                **point._asdict(),
                "mean": exact(point.mean),
                "trial": trial,
                "iteration": iteration,
                "env_steps": own[0].env_steps_trained,
                "num_episodes": _num_due(own),
                "episode": contents.keys[min(own, key=score)],
            }
        )
    return points


def rows(contents: Contents, picked: Picked) -> list[Data]:
    """The table's rows for these episodes."""
    return [row(contents, entry) | {"first_step": step} for entry, step in picked.items()]


def row(contents: Contents, entry: Entry) -> Data:
    """One episode's row in the table."""
    return {
        "key": contents.keys[entry],
        "options": shlex.join(options_for(contents.episodes_of(entry), entry)),
        "trial": contents.trial_of(entry),
        **{str(field.column): exact(getattr(entry, field.name)) for field in _COLUMNS},
        "agents": [
            {**agent._asdict(), "episode_return": exact(agent.episode_return)}
            for agent in entry.agents or ()
        ],
    }


def _num_due(own: list[Entry]) -> int:
    planned: int = (own[0].num_played or 0) + (own[0].num_missing or 0)
    return max(len(own), planned)


def _trial(
    contents: Contents,
    name: str,
    evaluations: list[list[Entry]],
    returns: Scores,
    columns: list[str],
) -> Data:
    last = evaluations[-1] if evaluations else []
    point = Point.of(last, returns)
    params = contents.episodes.sweep.shown_of(last[0]) if last else {}
    return {
        "name": name,
        "params": {key: describe_value(value) for key, value in params.items() if key in columns},
        "iterations": [own[0].iteration for own in evaluations],
        "mean": exact(point.mean),
        "interval": point.interval,
        "all_equal": point.all_equal,
    }


def _groups(contents: Contents, latest: list[Entry]) -> Data:
    joined = groups.group_runs(contents.episodes, latest)
    found = groups.group_rows(joined, return_scores(latest), contents.pick.picked_by)
    return {
        "rows": [
            {
                **{name: each[name] for name in ("rank", "group", "trials")},
                "mean": exact(each["return_mean"]),
                "interval": exact_list(each["return_interval_over_runs"]),
                "all_equal": each["metric"]["all_equal"],
                "iqm": exact(each["return_iqm"]),
                "iqm_interval": exact_list(each["iqm_interval_over_runs"]),
            }
            for each in found
        ],
        "notes": [*groups.conclusions(found), statistics.RUNS_NOTE],
    }


def _incident_marks(contents: Contents) -> list[Data]:
    by_place: dict[tuple[str, int | None], list[Entry]] = defaultdict(list)
    for entry in contents.incidents:
        by_place[contents.trial_of(entry), entry.iteration].append(entry)
    return [
        {
            "trial": trial,
            "iteration": iteration,
            "env_steps": own[0].env_steps_trained,
            "reasons": Counter(entry.incident for entry in own),
            "episode": contents.keys[own[-1]],
        }
        for (trial, iteration), own in by_place.items()
    ]


def _notes(contents: Contents) -> list[str]:
    notes = []
    if not contents.keys:
        notes.append("There are no episodes yet. They will show here as they come.")
    warnings = list(contents.scanner.warnings)
    notes += warnings[:_MAX_WARNINGS]
    counts = [(len(warnings[_MAX_WARNINGS:]), "more warnings about the files are not listed.")]
    if contents.entries:
        episodes, entries = contents.episodes, contents.entries
        num_partial = sum(len(own) < _num_due(own) for own in contents.evaluations.values())
        num_abandoned = len(episodes.abandoned.difference(entries))
        num_not_finite = sum(not math.isfinite(entry.episode_return) for entry in entries)
        counts += [
            (num_partial, "evaluations are here only in part, and their means are of that part."),
            (episodes.num_superseded, "episodes are left out: later evaluations replace them."),
            (
                num_abandoned,
                "episodes are left out: training went back to a checkpoint from before them.",
            ),
            (
                num_not_finite,
                "episodes have a return that is not finite, so their evaluations have no mean.",
            ),
        ]
    return notes + [f"{count:,} {text}" for count, text in counts if count]
