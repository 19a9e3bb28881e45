"""A small record of each finished episode, for runners to send, and statistics over many."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.infos import COMMON, team_success
from rllib_tools.episodes.naming import segment
from rllib_tools.runtime.run import LiveRun


class Outcome(NamedTuple):
    """One finished episode.

    Attributes:
        flags: The success of each agent that reports it. None if the infos were not copied.
        agents: Each agent's name, module, return, length and ending.
    """

    episode_return: float
    length: int
    ending: str
    flags: dict[str, float] | None
    agents: tuple[tuple[str, str | None, float, int, str], ...] = ()
    truncated: bool = False

    @classmethod
    def of(cls, episode: Episode) -> "Outcome":
        """The outcome of an episode that a runner has captured."""
        flags = {segment(agent): flag for agent, flag in (episode.agent_success or {}).items()}
        if episode.agents is None and episode.success is not None:
            flags = {COMMON: episode.success}
        agents = tuple(
            (segment(agent), own["module"], own["return"], own["length"], own["ending"])
            for agent, own in (episode.agents or {}).items()
        )
        known = None if episode.infos is None else flags
        return cls(
            episode.episode_return, episode.length, episode.ending, known, agents, episode.truncated
        )


class OutcomeFigures:
    """Aggregates outcomes. Once an agent has reported success, a missing flag means failure."""

    def __init__(self, run: LiveRun, channel: str) -> None:
        self._saved = run.saved.setdefault(channel, {})
        self._saved["reporting"] = {}

    def of(self, outcomes: Sequence[Outcome], module: str = "") -> dict[str, float]:
        """The figures of some episodes. `success` is absent until an episode has reported it."""
        reporting = {agent for each in outcomes for agent in each.flags or ()}
        reporting.update(self._saved["reporting"].get(module, ()))
        self._saved["reporting"][module] = sorted(reporting)
        found: dict[str, float] = {"count": len(outcomes)}
        if outcomes:
            found |= _spread("return", [each.episode_return for each in outcomes])
            found |= _spread("length", [each.length for each in outcomes])
            for ending in ("terminated", "truncated"):
                found[ending] = sum(each.ending == ending for each in outcomes) / len(outcomes)
            longest = [each for each in outcomes if each.length == found["length_max"]]
            found["num_longest"] = len(longest)
            found["num_longest_terminated"] = sum(
                each.ending == "terminated" and not each.truncated for each in longest
            )
        judged = [each for each in outcomes if each.flags is not None and reporting]
        successes = [
            team_success(each.flags or {}, (agent[0] for agent in each.agents), reporting)
            for each in judged
        ]
        if successes:
            found["success"] = sum(successes) / len(successes)
        for name, flag in (("success", 1), ("failure", 0)):
            own = [e.episode_return for e, s in zip(judged, successes, strict=True) if s == flag]
            if own:
                found[f"{name}_return_mean"] = sum(own) / len(own)
        return found


def by_module(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """Each module's part in each episode that it played: the sum over its agents."""
    found = defaultdict(list)
    for outcome in outcomes:
        agents = defaultdict(list)
        for agent in outcome.agents:
            agents[agent[1]].append(agent)
        for module, own in agents.items():
            names, _, returns, lengths, endings = zip(*own, strict=True)
            flags = {name: flag for name, flag in (outcome.flags or {}).items() if name in names}
            ending = endings[0] if len(set(endings)) == 1 else outcome.ending
            part = Outcome(sum(returns), sum(lengths), ending, outcome.flags and flags, tuple(own))
            if module is not None:
                found[module].append(part)
    return found


def _spread(name: str, values: list[float]) -> dict[str, float]:
    statistics = ("mean", "std", "min", "max")
    with np.errstate(all="ignore"):
        return {f"{name}_{each}": float(getattr(np, each)(values)) for each in statistics}
