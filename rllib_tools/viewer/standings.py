"""How the runs stand by one metric: a point for each evaluation, and the rank of each setting."""

import math
from collections.abc import Sequence

from rllib_tools.analysis import statistics
from rllib_tools.analysis.query.metrics import RETURN, SUCCESS, Metric, Scores
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.tables import groups, training
from rllib_tools.analysis.text import is_percentage
from rllib_tools.episodes.episode import ENDINGS
from rllib_tools.episodes.incidents import CRASHES
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.opening import series_in
from rllib_tools.viewer.overview import Data, num_due
from rllib_tools.viewer.page import exact, exact_list

_NUM_SAMPLES = 5
_STATISTICS = ("mean", "max", "min", "last", "sum")


def standings(contents: Contents, scores: Scores) -> Data:
    return {
        "name": scores.metric.text,
        "is_percentage": is_percentage(scores.metric.text, scores.is_share),
        "series": series_in(scores.metric.text),
        "points": [_point(contents, own, scores) for own in contents.evaluations.values()],
        "groups": _groups(contents, scores),
        "notes": scores.notes(contents.entries),
    }


def scores_of(contents: Contents, metric: Metric) -> Scores:
    """A metric's value for each picked episode, of which there may be none yet."""
    if not contents.entries:
        return Scores(metric, {})
    return contents.episodes.scores(contents.entries, metric)


def _point(contents: Contents, own: list[Entry], scores: Scores) -> Data:
    values = scores.of(contents.episodes.copies.distinct(own))
    estimate = statistics.Estimate.of(values, scores.is_share)
    judged = [entry for entry in own if entry in scores.values]
    # What a branch had got when it crashed is not its outcome.
    is_cut_short = contents.kind == "branches" and own[0].incident in CRASHES
    has_outcome = not is_cut_short or "incident" in scores.metric.text
    return {
        "mean": exact(estimate.mean) if values and has_outcome else None,
        "interval": None if contents.kind == "branches" else estimate.interval,
        "all_equal": estimate.all_equal,
        "num_values": len(values),
        "num_not_finite": sum(not math.isfinite(value) for value in values),
        "trial": contents.trial_of(own[0]),
        "iteration": own[0].iteration,
        "env_steps": own[0].env_steps_trained,
        "num_episodes": num_due(own),
        "episode": contents.keys[min(judged, key=scores.goodness, default=own[0])],
    }


def _groups(contents: Contents, scores: Scores) -> Data | None:
    """By the evaluations, or by training's return until two runs have been evaluated."""
    if contents.groups:
        found = groups.group_rows(contents.groups, scores, contents.pick.picked_by)
    elif (
        len(contents.runs) < 2
        or not scores.metric.is_return
        or not (found := training.ranked_rows(contents.all_runs, contents.progress()))
    ):
        return None
    return {
        "rows": [
            {
                **{name: each[name] for name in ("rank", "group", "trials", "iterations")},
                "mean": exact(each["metric"]["mean"]),
                "interval": exact_list(each["metric"]["interval"]),
                "all_equal": each["metric"]["all_equal"],
                "iqm": exact(each["metric"]["iqm"]),
                "iqm_interval": exact_list(each["metric"]["iqm_interval"]),
            }
            for each in found
        ],
        "notes": groups.conclusions(found),
        "interval_note": statistics.RUNS_NOTE,
    }


def suggestions(episodes: Episodes, entries: Sequence[Entry], selection: Selection) -> list[str]:
    found = [RETURN.text, "length"]
    if any(entry.success is not None for entry in entries):
        found.append(SUCCESS.text)
    agents = dict.fromkeys(agent.name for entry in entries for agent in entry.agents or ())
    found += [syntax.quoted(f"return/{agent}") for agent in agents if syntax.can_quote(agent)]
    endings = {entry.ending for entry in entries}
    found += [f'ending == "{ending}"' for ending in ENDINGS if ending in endings]

    sample = entries[:: -math.ceil(len(entries) / _NUM_SAMPLES)]
    names: list[str] = []
    for _, batch in episodes.loader.batches(sample, selection, None):
        names += batch.flat.numbers
    for name in dict.fromkeys(names):
        if syntax.can_quote(name) and not name.startswith("reward/"):
            found += [f"{statistic}({syntax.quoted(name)})" for statistic in _STATISTICS]
    return found
