"""Multi-agent episodes: whose return counts, and whose success."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rllib_tools.analysis import text
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.episodes.infos import COMMON, team_success
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.arguments import suggestion


class Player(NamedTuple):
    """An agent, or all agents that one module plays."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def options(self) -> list[str]:
        return [f"--{self.kind}", self.name]

    def take_returns(self, entries: Sequence[Entry]) -> set[Entry]:
        """Gives each entry this side's return, and returns those in which it did not play."""
        wanted = segment(self.name) if self.kind == "agent" else self.name
        absent: set[Entry] = set()
        known: dict[str, None] = {}
        for entry in entries:
            own = []
            for agent in entry.agents or ():
                name = agent.name if self.kind == "agent" else str(agent.module)
                known[name] = None
                if name in (wanted, self.name):
                    own.append(agent.episode_return)
            if own:
                entry.episode_return = sum(own)
            else:
                absent.add(entry)
        if not known:
            raise SingleAgentError(f"--{self.kind} is for multi-agent episodes, and these are not.")
        if len(absent) == len(entries):
            raise ValueError(f"No episode has the {self}. {suggestion(self.name, known)}")
        return absent


class SingleAgentError(ValueError):
    """A player was named, and the episodes have no agents."""


def count_unreported_failures(entries: Sequence[Entry]) -> None:
    """Sets each entry's `success` anew, now that all agents that ever report it are known."""
    reporting = _reporting(entries)
    for entry in entries:
        if entry.agent_success:
            agents = [agent.name for agent in entry.agents or ()]
            entry.success = team_success(entry.agent_success, agents, reporting[entry.env_id])


def silent_agent_notes(entries: Sequence[Entry], every: Sequence[Entry]) -> list[str]:
    """Names an agent that the success of these entries leaves out: it reports in none of `every`.

    Such an agent may always fail, or may be an opponent that has no goal. The record cannot tell.
    """
    reporting = _reporting(every)
    silent = Counter(
        agent.name
        for entry in entries
        if entry.agent_success and COMMON not in entry.agent_success
        for agent in entry.agents or ()
        if agent.name not in reporting[entry.env_id]
    )
    return [
        text.cell(
            f"Success is the mean over the agents that report it, and agent {agent} never does. "
            "To judge one agent, write last(info/AGENT/is_success)."
        )
        for agent, _ in silent.most_common(1)
    ]


def is_about_success(condition: str) -> bool:
    return any(name.text == "success" for name in Condition(condition).names)


def _reporting(entries: Sequence[Entry]) -> dict[str | None, set[str]]:
    reporting: dict[str | None, set[str]] = defaultdict(set)
    for entry in entries:
        if entry.agent_success:
            reporting[entry.env_id].update(entry.agent_success)
    return reporting
