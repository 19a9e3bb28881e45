"""Finds the agents that an episode's `success` leaves out, since they say nothing of it.

Such an agent may have failed, or may be an opponent that has no goal. The record cannot tell.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rllib_tools.analysis import text
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.infos import COMMON, SUCCESS_KEYS, flags_by_agent
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.entry import Entry


@dataclass(frozen=True)
class SilentAgents:
    """Who reports success, among some episodes in which any agent does.

    Attributes:
        counts: For each agent, the episodes in which it took part and did not report.
        reporting: For each agent that ever reports, the key of its flag.
    """

    counts: Counter[str]
    reporting: dict[str, str]

    @classmethod
    def of(cls, episodes: Episodes, entries: Sequence[Entry]) -> "SilentAgents":
        """Reads the infos of those episodes that have several agents."""
        found = cls(Counter(), {})
        of_teams = [entry for entry in entries if len(entry.agents or ()) > 1]
        for episode in episodes.load(of_teams, parts=Parts(("infos",))):
            for key in SUCCESS_KEYS:
                flags = flags_by_agent(episode, key)
                if flags and COMMON not in flags:
                    found.reporting.update(dict.fromkeys(map(segment, flags), key))
                    silent = [agent for agent in episode.agents or () if agent not in flags]
                    found.counts.update(map(segment, silent))
                if flags:
                    break
        return found

    @property
    def sometimes_report(self) -> bool:
        """Whether one is silent only in some episodes, which are then likely its failures."""
        return any(agent in self.reporting for agent in self.counts)

    def notes(self) -> list[str]:
        """Says who is left out most, and how to judge an agent by itself."""
        if not self.counts:
            return []
        silent = max(self.counts, key=lambda agent: (agent in self.reporting, self.counts[agent]))
        series = f"info/AGENT/{min(self.reporting.values())}"
        if silent in self.reporting:
            series = syntax.quoted(f"info/{silent}/{self.reporting[silent]}")
        return [
            text.cell(
                f"Success is the mean over the agents that report it, and agent {silent} does not "
                f"in {self.counts[silent]} of the episodes. To judge one agent, write "
                f"last({series})."
            )
        ]


def is_about_success(condition: str) -> bool:
    """Whether a condition or a metric names the field `success`."""
    return any(name.text == "success" for name in Condition(condition).names)
