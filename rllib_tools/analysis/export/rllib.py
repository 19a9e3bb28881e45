"""Steps as a dataset for RLlib's offline algorithms."""

import numpy as np
import pyarrow

from rllib_tools.analysis.export.parquet import write_parquet
from rllib_tools.analysis.query import Episodes
from rllib_tools.episodes.episode import Episode, whole_field
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder
from rllib_tools.support.checks import listing


def export_dataset(
    episodes: Episodes,
    entries: list[Entry],
    output: str,
    agent: str | None = None,
    normalize_actions: bool = True,
) -> int:
    """Writes `<output>/steps.parquet` with RLlib's column names, and returns its number of rows."""
    views = (_view(episode, agent) for episode in episodes.load(entries, "Writing"))
    tables = (_transitions(view, normalize_actions) for view in views if view and view.length)
    with Folder.at(output).publish("steps.parquet", overwrite=True) as draft:
        return write_parquet(draft.file, tables)


def _view(episode: Episode, agent: str | None) -> Episode | None:
    if episode.agents is None:
        return episode
    if agent is None:
        raise ValueError(
            f"A dataset is of one agent. Add --agent with one of {listing(episode.agents)}."
        )
    return next((episode.agent(each) for each in episode.agents if str(each) == agent), None)


def _transitions(episode: Episode, normalize_actions: bool) -> pyarrow.Table:
    from ray.data.extensions import ArrowTensorArray

    from rllib_tools.episodes.convert.rllib_episode import module_scale
    from rllib_tools.episodes.convert.sample_batch import single_agent_batch

    for field in ("observations", "actions", "rewards"):
        whole_field(episode, field)
    batch = single_agent_batch(episode)
    names = ("obs", "new_obs", "actions", "rewards", "terminateds", "truncateds", "eps_id", "t")
    columns = {name: batch[name] for name in names}
    if not all(isinstance(column, np.ndarray) for column in columns.values()):
        raise ValueError(
            "RLlib's rows cannot hold Dict or Tuple spaces. Use Episode.to_rllib() for those."
        )
    if normalize_actions:
        columns["actions"] = module_scale(columns["actions"], (episode.spaces or {}).get("action"))
    columns["rewards"] = np.asarray(columns["rewards"], np.float64)
    return pyarrow.table(
        {k: ArrowTensorArray.from_numpy(v) if v.ndim > 1 else v for k, v in columns.items()}
    )
