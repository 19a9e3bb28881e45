"""Sends recorded episodes to TensorBoard, laid out like live traces."""

import re

from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.tables.step_table import Flattener
from rllib_tools.episodes.codec.record import WHOLE, Parts
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.tensorboard.trace import Trace
from rllib_tools.support.paths import PathLike, locate

# TensorBoard selects no run once there are 500.
MAX_TRACES = 400
_LABEL = "recorded"


def write_traces(
    episodes: Episodes, pick: Query, flatten: Flattener, output: "PathLike | None"
) -> tuple[Folder, int]:
    """Writes a trace for each picked episode, and returns their folder and their number.

    Unless single episodes are picked, each evaluation's first is traced: one seed over time.
    """
    entries = episodes.pick(pick)
    if not (episodes.incidents or pick.seeds or pick.ids or pick.best or pick.worst):
        entries = [own[0] for own in episodes.evaluations(entries).values()]
    if len(entries) > MAX_TRACES:
        raise ValueError(
            f"That is {len(entries):,} traces, and the limit is {MAX_TRACES}, for TensorBoard's "
            "sake. Pick fewer with --trial or --iteration."
        )
    root = _default_folder(episodes, entries[0]) if output is None else Folder(*locate(output))
    several = len({episodes.trial_of(entry) for entry in entries}) > 1
    count = 0
    parts = WHOLE if episodes.incidents else Parts.of(flatten.selection)
    for entry, episode in episodes.loader.load(entries, "Tracing", parts):
        flatten.require(episode)
        trace = Trace.of(episode, flatten.selection)
        flatten.warn.each(trace.warnings())
        trial = episodes.trial_of(entry)
        name = f"{iteration_name(episode.iteration or 0)}_{_safe(episode.episode_id)[:8]}"
        folder = root / _safe(trial) / name if several else root / name
        earlier = [file for file in folder.files() if re.search(rf"\.{_LABEL}(_\d+)?$", file)]
        heading = f"Iteration {episode.iteration}, {episode.source}, trial {trial}"
        trace.write(folder, _LABEL, heading)
        for file in earlier:
            folder.remove_file(file)
        count += 1
    return root, count


def _default_folder(episodes: Episodes, entry: Entry) -> Folder:
    """A folder in the run's `traces/`, also if the path is that of its episodes or of one file."""
    filesystem, path = locate(episodes.path)
    if path == entry.file.path:
        path = path.rpartition("/")[0]
    run_folder = re.sub(r"/(episodes|incidents)$", "", path)
    name = "incidents" if episodes.incidents else _LABEL
    return Folder(filesystem, run_folder) / "traces" / name


def _safe(name: str | None) -> str:
    return re.sub(r"[^\w=+-]", "_", name or "episode")[:100]
