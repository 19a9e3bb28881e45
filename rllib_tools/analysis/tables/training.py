"""The tables of runs that have no evaluation episodes, which go by training's return."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from rllib_tools.analysis import text
from rllib_tools.analysis.query.metrics import return_scores
from rllib_tools.analysis.query.picking import Query, span_of
from rllib_tools.analysis.query.sweep import Sweep, parameter_columns
from rllib_tools.analysis.tables import groups
from rllib_tools.analysis.tables.groups import Row
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.figures import REPORTED_RETURN
from rllib_tools.runs.run import Run, Runs

NOTE = "These runs have no evaluation episodes, so they are listed by training's return."
_CHART_WIDTH = 20


@dataclass(frozen=True, eq=False)
class Progress:
    """How far a run has come. In a ranking it stands where one of the run's episodes would."""

    run: Run
    iteration: int | None
    episode_return: float | None  # RLlib's mean at `iteration`. Both None before any episode
    chart: list[float]  # that return at a few iterations up to there
    error: str | None


def progress_of(runs: Runs, pick: Query, *, only_unevaluated: bool) -> list[Progress]:
    """The progress of each picked run. Empty if the query has options that need episodes."""
    if pick.picked_by or pick.player or pick.incidents or not pick.metric.is_return:
        return []
    found = []
    for run in Sweep(runs).pick_runs(pick.trials):
        if not run.has_results or (only_unevaluated and run.episodes):
            continue
        history = run.read()
        _, at, values = history.iterations.column(REPORTED_RETURN)
        if pick.iterations and len(at):
            spans = [span_of(each, int(at[0]), int(at[-1])) for each in pick.iterations]
            wanted = [any(each in span for span in spans) for each in at.tolist()]
            at, values = at[wanted], values[wanted]
        if len(at):
            shown = np.unique(np.linspace(0, len(at) - 1, _CHART_WIDTH).astype(int))
            chart = values[shown].tolist()
            found.append(Progress(run, int(at[-1]), chart[-1], chart, history.error))
        elif not history.is_empty:
            found.append(Progress(run, None, None, [], history.error))
    return found


def training_rows(runs: Runs, several: list[Progress]) -> list[Row]:
    sweep = Sweep(runs)
    return [
        {
            "trial": each.run.name,
            "iteration": each.iteration,
            "episodes": 0,
            "return_mean": None,
            "training_return_mean": each.episode_return,
            "error": each.error,
            "params": sweep.shown_of(each.run),
        }
        for each in several
    ]


def describe_training(rows: list[Row], several: list[Progress]) -> str:
    shown = parameter_columns([row["params"] for row in rows])
    cells = [
        {
            "trial": row["trial"],
            **{name: column[position] for name, column in shown.items()},
            "iteration": row["iteration"],
            "training return": row["training_return_mean"],
            "over the run": text.sparkline(each.chart) if each.chart else None,
        }
        for position, (row, each) in enumerate(zip(rows, several, strict=True))
    ]
    return "\n".join([text.table_of(cells), "", NOTE, *describe_errors(several)])


def describe_errors(several: list[Progress]) -> list[str]:
    return [text.cell(f"{each.run.name} died: {each.error}") for each in several if each.error]


def ranked_rows(runs: Runs, several: list[Progress]) -> list[Row]:
    """The rows of `ls --group`, by training's return. A run that has none is left out."""
    sweep = Sweep(runs)
    ranked = {each.run: [cast(Entry, each)] for each in several if each.chart}
    if not ranked:
        return []
    joined = groups.join_runs(ranked, {run: sweep.setting_of(run) for run in ranked}, sweep)
    scores = return_scores([own[0] for own in ranked.values()])
    return [
        row | {"source": "training", "episodes": 0} for row in groups.group_rows(joined, scores)
    ]
