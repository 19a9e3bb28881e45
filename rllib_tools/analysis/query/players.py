"""`--agent` and `--module`: one side's return in place of that of the whole episode."""

from collections.abc import Sequence
from typing import NamedTuple

from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.checks import suggestion


class Player(NamedTuple):
    """An agent, or all agents that one module plays."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def options(self) -> list[str]:
        """The words that give it on the command line."""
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
