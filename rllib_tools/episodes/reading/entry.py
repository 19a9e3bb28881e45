"""What the index holds of an episode."""

import dataclasses
import operator
import sys
from typing import Any, NamedTuple

from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Decoder
from rllib_tools.episodes.episode import SUMMARY_TABLE
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.episodes.reading.lines import Line

ENTRY_FIELDS = tuple(field.name for field in SUMMARY_TABLE if field.indexed)

_IndexedFields: Any = dataclasses.make_dataclass(
    "_IndexedFields", ENTRY_FIELDS, slots=True, eq=False
)


class AgentSummary(NamedTuple):
    name: str
    module: str | None
    episode_return: float
    ending: str | None


@dataclasses.dataclass(slots=True, eq=False)
class Entry(_IndexedFields):  # type: ignore[misc]
    """An episode's place in its file. It also has each field that `Episode` marks as indexed."""

    file: EpisodeFile
    line: int
    offset: int
    size: int
    agents: tuple[AgentSummary, ...] | None
    agent_success: dict[str, float] | None

    @classmethod
    def of(cls, file: EpisodeFile, line: Line, summary: dict[str, Any]) -> "Entry":
        # Many episodes have the same text in a field, which is then held once.
        values: list[Any] = [
            sys.intern(value) if type(value) is str else value
            for value in map(summary.get, ENTRY_FIELDS)
        ]
        agents = summary.get("agents")
        if agents is not None:
            agents = agent_summaries(Decoder().decode_if_tagged(agents))
        flags = summary.get("agent_success")
        if flags is not None:
            flags = {segment(k): float(v) for k, v in Decoder().decode_if_tagged(flags).items()}
        values += file, line.number, line.offset, line.size, agents, flags
        entry = cls(*values)
        entry.episode_return = record.return_of(summary)
        return entry

    def __reduce__(self) -> tuple[object, ...]:
        # A large query sends every entry to another process, and a tuple is the quickest form.
        return Entry, _ALL_VALUES(self)

    def order(self) -> tuple[str, int, str, str, int]:
        if self.incident is not None:
            return (self.trial or "", self.iteration or 0, self.written_at or "", "", 0)
        if self.evaluation_id is None:
            return (self.trial or "", self.iteration or 0, "", "", self.index or 0)
        evaluation = (self.written_at or "", self.evaluation_id)
        return (self.trial or "", self.iteration or 0, *evaluation, self.index or 0)


_ALL_VALUES = operator.attrgetter(*(field.name for field in dataclasses.fields(Entry)))


def agent_summaries(agents: dict[Any, dict[str, Any]]) -> tuple[AgentSummary, ...]:
    return tuple(
        AgentSummary(
            segment(agent), own.get("module"), float(own.get("return", "nan")), own.get("ending")
        )
        for agent, own in agents.items()
    )
