"""What a tracker is sent."""

from typing import Any, NamedTuple, TypeAlias

from rllib_tools.episodes.series.flatten import Series


class EpisodeSeries(NamedTuple):
    """The numeric series of one episode."""

    source: str  # `train` or `evaluation`, after the name of a `TraceEpisode` that has one
    label: str  # such as `iter_000004`. No other episode of this source has it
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
        return list({name: None for row in self.rows for name in row})


class Video(NamedTuple):
    label: str
    mp4: bytes


class File(NamedTuple):
    name: str
    data: bytes


Item: TypeAlias = EpisodeSeries | Table | Video | File
