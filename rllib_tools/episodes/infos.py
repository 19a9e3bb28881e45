"""What an episode's infos say at its end."""

import contextlib
import math
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rllib_tools.episodes.episode import Episode

SUCCESS_KEYS = ("is_success", "success")
COMMON = "__common__"


def last_infos(episode: "Episode") -> list[tuple[int, Any]]:
    """The last info with its step. In a multi-agent env each agent's last, as `{agent: info}`."""
    if episode.infos is None:
        return []
    if episode.agents is None:
        return [(episode.length, episode.infos[-1])]
    last_steps = {}
    for step, infos in enumerate(episode.infos):
        if isinstance(infos, dict):  # a long incident has None for its first steps
            last_steps.update(dict.fromkeys(infos, step))
    return [(step, {agent: episode.infos[step][agent]}) for agent, step in last_steps.items()]


def reported_success(episode: "Episode") -> float | None:
    """The record's field `success`: the flag of the last info, or None if it has none.

    With several agents it is the flag of `__common__`, or else the mean of the agents' flags.
    """
    if episode.agents is None:
        return None if episode.infos is None else _flag(episode.infos[-1])
    flags = success_by_agent(episode)
    return team_success(flags, flags, flags) if flags else None


def success_by_agent(episode: "Episode") -> dict[Hashable, float]:
    """The flag in each agent's last info, for the agents that have one. `__common__` is one."""
    if episode.agents is None:
        return {}
    flags = {
        agent: _flag(info)
        for _, by_agent in last_infos(episode)
        for agent, info in by_agent.items()
    }
    return {agent: flag for agent, flag in flags.items() if flag is not None}


def team_success(
    flags: Mapping[Any, float], agents: Iterable[Any], reporting: Container[Any]
) -> float:
    """One episode's success, in which an agent that reports it elsewhere and not here has failed.

    Many envs set the flag only on success. An agent that never reports is left out, since it may
    be an opponent with no goal.

    Args:
        flags: The flags that the episode has, by agent.
        agents: The agents that took part in it.
        reporting: The agents that have a flag in any episode.
    """
    if COMMON in flags:
        return flags[COMMON]
    judged = {*flags, *(agent for agent in agents if agent in reporting)}
    return sum(flags.values()) / len(judged) if judged else 0.0


def _flag(info: object) -> float | None:
    """The first of `SUCCESS_KEYS` that holds a finite number."""
    for key in SUCCESS_KEYS:
        value = info.get(key) if isinstance(info, dict) else None
        if value is not None and not isinstance(value, str | bytes):
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if math.isfinite(float(value)):
                    return float(value)
    return None
