"""Steps as a dataset for RLlib's offline algorithms."""

import operator

import numpy as np
import pyarrow
import tree

from rllib_tools.analysis.export.agents import agent_views
from rllib_tools.analysis.export.table import write_parquet
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder
from rllib_tools.support.log import WarnOnce

_NESTED_ACTIONS = (
    "The actions are a Dict or a Tuple. To read them, set "
    "config.offline_data(input_compress_columns=['obs', 'new_obs', 'actions'])."
)


def export_dataset(
    episodes: Episodes,
    entries: list[Entry],
    output: str,
    agent: str | None,
    normalize_actions: bool,
) -> int:
    warn = WarnOnce()
    views = agent_views(episodes, entries, agent)
    tables = (_transitions(view, normalize_actions, warn) for view in views)
    with Folder.at(output).publish("steps.parquet", overwrite=True) as draft:
        return write_parquet(draft.file, tables)


def _transitions(episode: Episode, normalize_actions: bool, warn: WarnOnce) -> pyarrow.Table:
    from ray.data.extensions import ArrowTensorArray
    from ray.rllib.utils.compression import pack

    from rllib_tools.episodes.convert import STEP_COLUMNS, module_scale, single_agent_batch

    batch = single_agent_batch(episode)
    columns = {name: batch[name] for name in STEP_COLUMNS}
    if normalize_actions:
        columns["actions"] = module_scale(columns["actions"], (episode.spaces or {}).get("action"))
    columns["rewards"] = np.asarray(columns["rewards"], np.float64)
    for name, column in columns.items():
        if not isinstance(column, np.ndarray):
            # RLlib reads a Dict or a Tuple only in the form in which it packs one itself.
            rows = (
                tree.map_structure(operator.itemgetter(t), column) for t in range(episode.length)
            )
            columns[name] = np.array(list(map(pack, rows)), object)
            if name == "actions":
                warn(name, _NESTED_ACTIONS)
        elif column.ndim > 1:
            columns[name] = ArrowTensorArray.from_numpy(column)
    return pyarrow.table(columns)
