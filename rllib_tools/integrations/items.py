"""What a tracker is sent."""

from typing import Any, NamedTuple, TypeAlias

from rllib_tools.episodes.series.flatten import Series


class EpisodeSeries(NamedTuple):
    """Attributes:
    source: `train` or `evaluation`, with the name of a `TraceEpisode` that has one before it.
    label: Such as `iter_000004`. No other episode of this source has it.
    """

    source: str
    label: str
    series: dict[str, Series]


class Table(NamedTuple):
    name: str
    label: str
    rows: list[dict[str, Any]]


class Video(NamedTuple):
    label: str
    mp4: bytes


class File(NamedTuple):
    name: str
    data: bytes


Item: TypeAlias = EpisodeSeries | Table | Video | File
