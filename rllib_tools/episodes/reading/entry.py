"""What the catalog holds of an episode."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Decoder
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.episodes.reading.lines import Line


class AgentSummary(NamedTuple):
    name: str
    module: str | None
    episode_return: float
    ending: str | None


@dataclass(slots=True, eq=False)
class Entry:
    """One episode's place and the summary fields by which episodes are picked and tabled."""

    file: EpisodeFile
    line: int
    offset: int
    size: int
    episode_return: float
    agents: tuple[AgentSummary, ...] | None
    episode_id: str | None
    iteration: int | None
    resumed_from: int | None
    index: int | None
    seed: int | None
    env_steps_trained: int | None
    num_played: int | None
    num_written: int | None
    num_missing: int | None
    length: int
    incident: str | None
    trial: str | None
    label: str | None
    run_id: str | None
    evaluation_id: str | None
    params_digest: str | None
    written_at: str | None
    resumed_at: str | None
    ending: str

    @classmethod
    def of(cls, file: EpisodeFile, line: Line, summary: dict[str, Any]) -> "Entry":
        values = {name: summary.get(name) for name in _OWN}
        values |= {name: (text := summary.get(name)) and sys.intern(text) for name in _SHARED}
        agents = summary.get("agents")
        return cls(
            file,
            line.number,
            line.offset,
            line.size,
            record.return_of(summary),
            None if agents is None else agent_summaries(Decoder().decode_if_tagged(agents)),
            **values,  # type: ignore[arg-type]
        )

    def order(self) -> tuple[str, int, str, str, int]:
        if self.incident is not None:
            return (self.trial or "", self.iteration or 0, self.written_at or "", "", 0)
        if self.evaluation_id is None:
            return (self.trial or "", self.iteration or 0, "", "", self.index or 0)
        evaluation = (self.written_at or "", self.evaluation_id)
        return (self.trial or "", self.iteration or 0, *evaluation, self.index or 0)


# Many episodes have the same text in these, which is then held once.
_SHARED = (
    *("trial", "label", "run_id", "evaluation_id", "params_digest"),
    *("written_at", "resumed_at", "ending"),
)
_OWN = (
    *("episode_id", "iteration", "resumed_from", "index", "seed", "env_steps_trained"),
    *("num_played", "num_written", "num_missing", "length", "incident"),
)
ENTRY_FIELDS = frozenset((*_SHARED, *_OWN, "episode_return"))


def agent_summaries(agents: dict[Any, dict[str, Any]]) -> tuple[AgentSummary, ...]:
    return tuple(
        AgentSummary(
            segment(agent), own.get("module"), float(own.get("return", "nan")), own.get("ending")
        )
        for agent, own in agents.items()
    )
