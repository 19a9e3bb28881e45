"""`episodes_frame` and `steps_frame`."""

import itertools
from collections.abc import Sequence
from typing import Any

import pandas as pd

from rllib_tools.analysis.query import Episodes, Iterations, Query, Trials
from rllib_tools.analysis.steps import Flattener, summary_of
from rllib_tools.analysis.sweep import swept
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.series.flatten import Flat, Time
from rllib_tools.support.paths import Readable

ID_COLUMNS = ("trial", "run_id", "iteration", "index", "seed", "episode_id")


def episodes_frame(
    path: Readable, *, iteration: Iterations = None, trial: Trials = None, incidents: bool = False
) -> pd.DataFrame:
    """A row an episode: its summary, each agent's return, and its trial's swept hyperparameters.

    Args:
        path: An episode file, a run folder or an experiment folder, local or a URI; or a result
            of Tune.
        iteration: A number, a list, a range, "first" or "last". Each iteration counts once.
        trial: A trial's id, the name of its folder or a `run_id`, or a list of those.
        incidents: Gives the episodes that `RecordIncidents` has kept, in place of all others.
    """
    query, episodes = Query.of(iteration, trial), Episodes(path, incidents=incidents)
    entries = episodes.pick(query)
    params = swept({entry.file for entry in entries})
    rows = []
    for file, own in itertools.groupby(entries, lambda entry: entry.file):
        for episode in episodes.load(list(own), steps=False):
            agents = {
                f"return/{segment(a)}": each["return"] for a, each in (episode.agents or {}).items()
            }
            rows.append({**summary_of(episode), **agents, **params[file]})
    return pd.DataFrame(rows)


def steps_frame(
    path: Readable,
    *,
    iteration: Iterations = None,
    trial: Trials = None,
    keys: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    incidents: bool = False,
) -> pd.DataFrame:
    """A row a step, from the reset at step 0, and a column a series, named as in traces.

    Takes the arguments of `episodes_frame`, and the `keys` and `exclude` of `TraceEpisode`.
    """
    episodes = Episodes(path, incidents=incidents)
    flatten = Flattener(keys, exclude)
    frames = [
        _steps(e, flatten(e)) for e in episodes.load(episodes.pick(Query.of(iteration, trial)))
    ]
    return pd.concat(frames, ignore_index=True)


def _steps(episode: Episode, flat: Flat) -> pd.DataFrame:
    columns: dict[str, Any] = {name: getattr(episode, name) for name in ID_COLUMNS}
    if episode.label is not None:
        columns["label"] = episode.label
    columns["step"] = steps = pd.RangeIndex(episode.length + 1)
    for name, series in (*flat.numbers.items(), *flat.texts.items()):
        values: Any = series.values
        if values.dtype == object and all(isinstance(value, Time) for value in values):
            values = [value.value for value in values]
        column = pd.Series(values, series.steps)
        columns[name] = pd.concat([columns[name], column]) if name in columns else column
    return pd.DataFrame(columns, index=steps)
