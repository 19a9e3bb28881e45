"""Steps as a Parquet or CSV table, or as a dataset for RLlib's offline algorithms."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow
import pyarrow.parquet

from rllib_tools.analysis.query import Episodes
from rllib_tools.analysis.steps import Flattener, step_columns
from rllib_tools.episodes.episode import Episode, whole_field
from rllib_tools.episodes.naming import printable
from rllib_tools.episodes.reading.catalog import Entry
from rllib_tools.episodes.series.flatten import Flat
from rllib_tools.output.folder import Folder
from rllib_tools.output.user_files import open_output
from rllib_tools.support.checks import listing

_TEXT, _NUMBER, _WHOLE = pyarrow.string(), pyarrow.float64(), pyarrow.int64()
_IDS = {
    "trial": _TEXT,
    "run_id": _TEXT,
    "iteration": _WHOLE,
    "index": _WHOLE,
    "seed": _WHOLE,
    "episode_id": _TEXT,
}
# A spreadsheet takes these for a formula, a number, a date or a bool.
_NOT_TEXT = re.compile(r"\s*[=+\-@']|[\t\r\n]|([\d\s.,/:%e+-]*\d[\s%]*|true|false)$", re.IGNORECASE)
_ROW_GROUP_BYTES = 2**25


def export_table(
    episodes: Episodes, entries: list[Entry], flatten: Flattener, to: str, output: str
) -> int:
    """Returns the number of rows. It reads twice: a file's columns must be known at its start."""
    numbers: dict[str, None] = {}
    texts: dict[str, None] = {}
    num_read = 0
    for episode in episodes.load(entries, "Finding columns"):
        num_read += 1
        flat = flatten(episode)
        numbers.update(dict.fromkeys(flat.numbers))
        texts.update(dict.fromkeys(flat.texts))
    if not num_read:
        raise ValueError("None of these episodes could be read.")
    # A column has one type, so a key that is a number and a text by turns gets two.
    text_names = {name: f"{name}%(text)" if name in numbers else name for name in texts}
    id_types = {**_IDS, "label": _TEXT} if any(entry.label for entry in entries) else _IDS
    types = {
        **id_types,
        "step": _WHOLE,
        **dict.fromkeys(numbers, _NUMBER),
        **dict.fromkeys(text_names.values(), _TEXT),
    }

    def columns(episode: Episode) -> dict[str, list[Any]]:
        flat, count = flatten(episode), episode.length + 1
        renamed = Flat(flat.numbers, {text_names[name]: each for name, each in flat.texts.items()})
        ids = {name: getattr(episode, name) for name in id_types}
        found = {
            name: [printable(v) if isinstance(v, str) else v] * count for name, v in ids.items()
        }
        found |= {"step": list(range(count)), **step_columns(renamed, episode.length)}
        return {name: found.get(name) or [None] * count for name in types}

    tables = map(columns, episodes.load(entries, "Writing"))
    with open_output(output) as file:
        if to == "csv":
            return _write_csv(file, list(types), tables)
        schema = pyarrow.schema(types)
        return _write_parquet(file, (pyarrow.table(table, schema) for table in tables))


def _write_csv(file: IO[bytes], header: list[str], tables: Iterable[dict[str, list[Any]]]) -> int:
    def write(rows: Iterable[Iterable[object]]) -> None:
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_guarded, row) for row in rows)
        file.write(buffer.getvalue().encode())

    file.write(b"\xef\xbb\xbf")  # without it, Excel misreads UTF-8
    write([header])
    count = 0
    for table in tables:
        write(zip(*table.values(), strict=True))
        count += len(table["step"])
    return count


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value


def _write_parquet(file: IO[bytes], tables: Iterator[pyarrow.Table]) -> int:
    waiting = [next(tables, None)]
    if waiting[0] is None:
        raise ValueError("None of these episodes could be read, or has a step.")
    count, size = len(waiting[0]), 0
    with pyarrow.parquet.ParquetWriter(file, waiting[0].schema) as writer:
        for table in tables:
            if table.schema != writer.schema:
                raise ValueError(
                    "The episodes' spaces differ. Pick those of one env, with --trial."
                )
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.concat_tables(waiting))
                waiting, size = [], 0
            waiting.append(table)
            count, size = count + len(table), size + table.nbytes
        writer.write_table(pyarrow.concat_tables(waiting))
    return count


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
        return _write_parquet(draft.file, tables)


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
