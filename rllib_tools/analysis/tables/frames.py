import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.query.picking import Episodes, Iterations, Query, Trials
from rllib_tools.analysis.tables.showing import summary_of
from rllib_tools.analysis.tables.step_table import Flattener, StepColumn, step_columns
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.series.flatten import Time
from rllib_tools.episodes.series.joined import JoinedEpisodes
from rllib_tools.support import arguments
from rllib_tools.support.paths import Readable


def episodes_frame(
    path: Readable,
    *,
    iteration: Iterations = None,
    trial: Trials = None,
    where: str | None = None,
    incidents: bool = False,
    metrics: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Returns a DataFrame with one row per recorded episode.

    The columns are the episode's summary, each agent's return, and the swept hyperparameters.

    Args:
        path: An episode file, a run folder or an experiment folder, local or a URI; or a result
            of Tune.
        iteration: A number, a list, a range, "first" or "last". Each iteration counts once.
        trial: A trial's id, folder name or `run_id`, a glob of those, or values such as
            "lr=0.001"; or a list.
        where: A condition, such as "info/collision > 0".
        incidents: Gives the episodes that `RecordIncidents` has kept, in place of all others.
        metrics: Texts as for `--metric`, such as "max(info/force)". Each gives a column of that
            name, with NaN for an episode that has no value.
    """
    query = Query.of(iteration, trial, where)
    texts = arguments.strings("metrics", metrics or (), "['success', 'max(info/force)']")
    wanted = list(map(Metric, texts))
    episodes = Episodes(path, incidents=incidents)
    entries = episodes.pick(query)
    scores = episodes.scores_by(wanted, entries)
    success = episodes.quick_success(entries)
    rows = []
    for entry, episode in episodes.loader.load(entries, "Reading", SUMMARY):
        agents = {f"return/{agent.name}": agent.episode_return for agent in entry.agents or ()}
        swept = {f"config/{name}": v for name, v in episodes.sweep.differing_of(entry).items()}
        measured = {
            text: own.values.get(entry, math.nan) for text, own in zip(texts, scores, strict=True)
        }
        summary = summary_of(episode)
        if success is not None and entry in success.values:
            summary["success"] = success.values[entry]  # also of a failure that the env left unsaid
        rows.append({**summary, **agents, **swept, **measured})
    return pd.DataFrame(rows)


def steps_frame(
    path: Readable,
    *,
    iteration: Iterations = None,
    trial: Trials = None,
    where: str | None = None,
    keys: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    incidents: bool = False,
) -> pd.DataFrame:
    """Returns a DataFrame with one row per env step and one column per series, such as `obs/0`.

    Step 0 is the reset, and the columns have the same names as in TensorBoard traces.
    Picks episodes as `episodes_frame` does. Takes the `keys` and `exclude` of `TraceEpisode`.
    """
    query, flatten = Query.of(iteration, trial, where), Flattener(keys, exclude)
    episodes = Episodes(path, incidents=incidents)
    batches = flatten.batches(episodes, episodes.pick(query), "Reading steps")
    return pd.concat(map(_steps, batches), ignore_index=True)


def _steps(batch: JoinedEpisodes) -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for column in step_columns(batch):
        own = _as_pandas(column)
        # Unlike a file's, a frame's column can hold numbers and texts by turns.
        if column.name in columns:
            own = pd.concat([columns[column.name], own])
        columns[column.name] = own
    return pd.DataFrame(columns, index=pd.RangeIndex(batch.num_rows))


def _as_pandas(column: StepColumn) -> pd.Series:
    values: Any = column.values
    if column.kind == "id":
        values = values.tolist()
    elif column.kind == "text" and all(isinstance(value, Time) for value in values):
        values = [value.value for value in values]
    rows = np.flatnonzero(column.positions >= 0)
    return pd.Series(pd.Series(values).array.take(column.positions[rows]), index=rows)
