"""What a tracker is sent."""

from typing import Any, NamedTuple, TypeAlias

from rllib_tools.episodes.series.flatten import Series


class EpisodeSeries(NamedTuple):
    """The numeric series of one episode.

    Attributes:
        source: `train` or `evaluation`, with the name of a `TraceEpisode` that has one before it.
        label: Such as `iter_000004`. No other episode of this source has it.
    """

    source: str
    label: str
    series: dict[str, Series]

    def as_table(self) -> "Table":
        """A row for each step, with None where a series has no value."""
        rows: dict[int, dict[str, Any]] = {}
        blank = dict.fromkeys(self.series)
        for name, (steps, values) in self.series.items():
            for step, value in zip(steps.tolist(), values.tolist(), strict=True):
                if step not in rows:
                    rows[step] = {"iteration": self.label, "step": step, **blank}
                rows[step][name] = value
        in_order = [rows[step] for step in sorted(rows)]
        return Table(f"episode_steps/{self.source}", self.label, in_order)


class Table(NamedTuple):
    """Rows of one kind, such as `episodes`, from the file that `label` names."""

    name: str
    label: str
    rows: list[dict[str, Any]]

    @property
    def columns(self) -> list[str]:
        """The keys of all rows, in the order in which they first come."""
        return list({name: None for row in self.rows for name in row})


class Video(NamedTuple):
    """The film of an evaluation's episode."""

    label: str
    mp4: bytes


class File(NamedTuple):
    """A file for the tracker's run, such as the report."""

    name: str
    data: bytes


Item: TypeAlias = EpisodeSeries | Table | Video | File
