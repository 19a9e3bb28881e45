"""The page's data on whole runs: the trials, the incidents and the table of episodes."""

import math
import shlex
from collections import Counter
from typing import Any
from urllib.parse import unquote

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.commands import options_for, picked_note
from rllib_tools.analysis.query.copies import describe_copies
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.sweep import Sweep, describe_value, readable_names
from rllib_tools.analysis.query.where.search import Picked
from rllib_tools.analysis.tables.training import describe_errors
from rllib_tools.analysis.text import count, shortened
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.episode import SUMMARY_TABLE
from rllib_tools.episodes.incidents import CRASHES
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.names import RECORDED, Label
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped
from rllib_tools.support.paths import describe
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.opening import first_key, named_pair, opening_key
from rllib_tools.viewer.page import exact

Data = dict[str, Any]
_MAX_WARNINGS = 10
_COLUMNS = [field for field in SUMMARY_TABLE if field.column]


def overview(contents: Contents) -> Data:
    evaluations = grouped(contents.evaluations, lambda key: key[0])
    counts = Counter(map(contents.trial_of, contents.incidents))
    params = _params(contents)
    arrivals = {name: position for position, name in enumerate(contents.memory.names.values())}
    progress = contents.progress()
    training = {
        each.run.name: {"iteration": each.iteration, "mean": exact(each.episode_return)}
        for each in progress
    }
    player, metric = contents.pick.player, contents.metric
    return {
        "path": describe(contents.scanner.path),
        "kind": contents.kind,
        "opening": first_key(contents),
        "pair": named_pair(contents),
        "answer": _answer(contents),
        "picked": picked_note(contents.pick),
        "player": player and str(player),
        "metric": {"statistic": metric.text, "lower": metric.lower_is_better},
        "columns": [{"name": field.column, "kind": field.kind.__name__} for field in _COLUMNS],
        "num_episodes": len(contents.entries),
        "num_incidents": len(contents.incidents),
        "trials": [
            {
                "name": name,
                "arrival": arrivals[name],
                "params": params.get(name, {}),
                "iterations": [iteration for _, iteration in evaluations.get(name, ())],
                "incidents": counts[name],
                "opening": opening_key(contents, name),
                "training": training.get(name),
                **_role(name, next(iter(run.episodes or run.incidents), None)),
            }
            for name, run in contents.runs.items()
        ],
        "settings": [list(group.runs) for group in contents.groups],
        "incidents": _incident_marks(contents),
        "interval_note": statistics.NOTE,
        "notes": [*_notes(contents), *describe_errors(progress)],
    }


def _answer(contents: Contents) -> list[str]:
    answer, player = contents.answer, contents.pick.player
    if answer is None:
        return []
    if player is None or list(player) == list(answer.player or ()):
        return answer.lines
    whose = " ".join(answer.player or ["all agents"])
    return [f"This answer was found for {whose}, and the chart is of {player}.", *answer.lines]


def _role(name: str, entry: Entry | None) -> Data:
    if entry is None or entry.label is None:
        return {"checkpoint": name, "condition": "", "branched_at": None}
    label = Label.of(entry)
    return {
        # Where two runs have one label, their names go on to tell them apart.
        "checkpoint": label.checkpoint + name.removeprefix(entry.label) or name,
        "condition": label.condition if label.checkpoint else "",
        "branched_at": entry.branched_at,
        "is_baseline": bool(entry.baseline),
        "is_recorded": entry.branched_at is not None and label.checkpoint == RECORDED,
        "crash": entry.incident if entry.incident in CRASHES else None,
    }


def rows(contents: Contents, picked: Picked) -> list[Data]:
    return [row(contents, entry) | {"first_step": step} for entry, step in picked.items()]


def row(contents: Contents, entry: Entry) -> Data:
    return {
        "key": contents.keys[entry],
        "options": shlex.join(options_for(contents.episodes_of(entry), entry)),
        "trial": contents.trial_of(entry),
        **{str(field.column): exact(getattr(entry, field.name)) for field in _COLUMNS},
        "raised": _error_of(contents.episodes_of(entry), entry) if entry.incident else None,
        "agents": [
            {
                **agent._asdict(),
                "shown": unquote(agent.name),
                "episode_return": exact(agent.episode_return),
            }
            for agent in entry.agents or ()
        ],
    }


def _error_of(episodes: Episodes, entry: Entry) -> str | None:
    for episode in episodes.load([entry], parts=SUMMARY):
        if episode.error:
            return shortened(f"{episode.error.get('type')}: {episode.error.get('message')}", 80)
    return None


def num_due(own: list[Entry]) -> int:
    planned: int = (own[0].num_played or 0) + (own[0].num_missing or 0)
    return max(len(own), planned)


def _params(contents: Contents) -> dict[str, dict[str, str]]:
    sweep = Sweep(contents.all_runs)
    shown = {
        name: sweep.shown_of(contents.latest[name][0] if name in contents.latest else run)
        for name, run in contents.runs.items()
    }
    columns = readable_names(list(shown.values())) if shown else []
    return {
        name: {key: describe_value(value) for key, value in own.items() if key in columns}
        for name, own in shown.items()
    }


def _incident_marks(contents: Contents) -> list[Data]:
    by_place = grouped(contents.incidents, lambda e: (contents.trial_of(e), e.iteration))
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
    lacking = [name for name, run in contents.runs.items() if run.has_results and not run.episodes]
    if lacking:
        notes.append(
            f"No evaluation episodes, so shown by training's return: {listing(lacking, 3)}."
        )
    warnings = list(contents.scanner.warnings)
    notes += warnings[:_MAX_WARNINGS]
    if len(warnings) > _MAX_WARNINGS:
        notes.append(f"Only {_MAX_WARNINGS} of {len(warnings):,} warnings about files are listed.")
    return notes + (_notes_on_evaluations(contents) if contents.entries else [])


def _notes_on_evaluations(contents: Contents) -> list[str]:
    episodes, entries = contents.episodes, contents.entries
    notes = []
    partial = [
        f"{trial} at iteration {iteration} ({len(own):,} of {num_due(own):,} episodes)"
        for (trial, iteration), own in contents.evaluations.items()
        if len(own) < num_due(own)
    ]
    if partial:
        notes.append(f"Here only in part, so that the mean is of that part: {listing(partial, 3)}.")
    trained = {entry.env_digest for entry in entries if not entry.baseline}
    latest = {name: own[0] for name, own in contents.latest.items() if own[0].baseline}
    if trained and (foreign := [name for name, e in latest.items() if e.env_digest not in trained]):
        notes.append(f"Played on another env or config than the others: {listing(foreign, 3)}.")
    notes += describe_copies(len(entries) - len(episodes.copies.distinct(entries)))
    abandoned = episodes.abandoned.difference(entries)
    not_finite = [entry for entry in entries if not math.isfinite(entry.episode_return)]
    for text, own in (
        ("Left out, since the iteration was evaluated again", episodes.superseded),
        ("Left out, since training went back to an earlier checkpoint", abandoned),
        ("With a return that is not finite, which leaves an evaluation no mean", not_finite),
    ):
        if own:
            trials = sorted(set(map(episodes.trial_of, own)))
            notes.append(f"{text}: {count(len(own), 'episode')} of {listing(trials, 3)}.")
    return notes
