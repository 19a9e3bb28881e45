"""The success of multi-agent episodes, which depends on who reports it in the other episodes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rllib_tools.analysis import text
from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.episodes.infos import COMMON, team_success
from rllib_tools.episodes.reading.entry import Entry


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
    """Whether a condition or a metric names the field `success`."""
    return any(name.text == "success" for name in Condition(condition).names)


def _reporting(entries: Sequence[Entry]) -> dict[str | None, set[str]]:
    """The agents that report success in any episode, by env."""
    reporting: dict[str | None, set[str]] = defaultdict(set)
    for entry in entries:
        if entry.agent_success:
            reporting[entry.env_id].update(entry.agent_success)
    return reporting
