"""Episodes as a table with one row per step, built a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes import incidents
from rllib_tools.episodes.episode import Episode, recorded_field
from rllib_tools.episodes.naming import FIELD_OF, Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Flat, Series, flatten
from rllib_tools.episodes.series.joined import JoinedEpisodes
from rllib_tools.support import arguments
from rllib_tools.support.log import WarnOnce

ID_COLUMNS = ("trial", "run_id", "iteration", "index", "seed", "episode_id")
# A table of more cells than this must have a value in one of a hundred.
MAX_SPARSE_CELLS = 20_000_000
# "id" and "step" say which row it is. A key that is a number and a text by turns has two columns.
Kind = Literal["id", "step", "number", "text"]


class Flattener:
    def __init__(
        self, keys: Sequence[str] | None = None, exclude: Sequence[str] | None = None
    ) -> None:
        self.selection = Selection(
            arguments.strings("keys", keys, "['info/*']") if keys else None,
            arguments.strings("exclude", exclude or (), "['obs/*']"),
        )
        self.warn = WarnOnce()

    def require(self, episode: Episode) -> None:
        if episode.error is not None and not incidents.failing_step(episode):
            return  # it has no fields, since the reset raised
        for pattern in self.selection.keys or ():
            field = FIELD_OF.get(pattern.split("/")[0])
            if field is not None:
                recorded_field(episode, field)

    def __call__(self, episode: Episode) -> Flat:
        flat = flatten(episode, self.selection)
        self._check([episode], flat)
        return flat

    def batches(
        self, episodes: Episodes, entries: Sequence[Entry], doing: str
    ) -> Iterator[JoinedEpisodes]:
        """Yields these episodes a few at a time. It refuses a huge and nearly empty table."""
        names: set[str] = set()
        num_rows = num_values = 0
        for _, batch in episodes.loader.batches(entries, self.selection, doing):
            self._check(batch.episodes, batch.flat)
            names.update(batch.flat.numbers, batch.flat.texts)
            num_rows += batch.num_rows
            num_values += count_values(batch.flat)
            check_density(num_rows, len(names), num_values)
            yield batch
        if not num_rows:
            raise ValueError("None of these episodes could be read.")

    def _check(self, episodes: Sequence[Episode], flat: Flat) -> None:
        if self.selection.keys:
            for episode in episodes:
                self.require(episode)
        if any(episode.kept_from for episode in episodes):
            self.warn(
                "kept from",
                "Some episodes were too long to hold, and have observations and infos only from "
                "their step `kept_from` on.",
            )
        self.warn.each(flat.warnings())


def count_values(flat: Flat) -> int:
    return sum(len(each.steps) for each in (*flat.numbers.values(), *flat.texts.values()))


def check_density(num_rows: int, num_series: int, num_values: int) -> None:
    if num_rows * num_series > max(MAX_SPARSE_CELLS, 100 * num_values):
        raise ValueError(
            f"There are {num_series:,} series over {num_rows:,} steps, and nearly all of that "
            "table would be empty. Pick series with --keys or --exclude."
        )


class StepColumn(NamedTuple):
    name: str
    kind: Kind
    values: np.ndarray
    positions: np.ndarray  # for each row, the position of its value in `values`, or -1 for none


def step_columns(batch: JoinedEpisodes) -> Iterator[StepColumn]:
    """The table with a row for each step of these episodes, whatever library is to hold it."""
    owners = batch.owners(np.arange(batch.num_rows))
    steps = np.arange(batch.num_rows) - batch.starts[owners]
    has_labels = any(episode.label is not None for episode in batch.episodes)
    for name in (*ID_COLUMNS, "label") if has_labels else ID_COLUMNS:
        values = [getattr(episode, name) for episode in batch.episodes]
        yield StepColumn(name, "id", np.array(values, dtype=object), owners)
    yield StepColumn("step", "step", steps, np.arange(len(steps)))
    kinds: dict[Kind, dict[str, Series]] = {"number": batch.flat.numbers, "text": batch.flat.texts}
    for kind, by_name in kinds.items():
        for name, series in by_name.items():
            positions = np.full(batch.num_rows, -1)
            positions[series.steps] = np.arange(len(series.steps))
            yield StepColumn(name, kind, series.values, positions)
