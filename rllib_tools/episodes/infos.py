"""What an episode's infos say at its end."""

import math
from collections.abc import Hashable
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


def success(episode: "Episode", key: str = "is_success") -> float | None:
    """The last info's flag. With several agents, that of `__common__`, or else their mean."""
    if episode.infos is None:
        return None
    if episode.agents is None:
        return _flag(episode.infos[-1], key)
    flags = flags_by_agent(episode, key)
    if COMMON in flags:
        return flags[COMMON]
    return sum(flags.values()) / len(flags) if flags else None


def flags_by_agent(episode: "Episode", key: str) -> dict[Hashable, float]:
    """The flag in each agent's last info, for those that have it. `__common__` counts as one."""
    flags = {
        agent: _flag(info, key)
        for _, by_agent in last_infos(episode)
        for agent, info in by_agent.items()
    }
    return {agent: flag for agent, flag in flags.items() if flag is not None}


def reported_success(episode: "Episode") -> float | None:
    """The record's field `success`: the last `is_success`, or else the last `success`."""
    for key in SUCCESS_KEYS:
        flag = success(episode, key)
        if flag is not None and math.isfinite(flag):
            return flag
    return None


def _flag(info: object, key: str) -> float | None:
    value = info.get(key) if isinstance(info, dict) else None
    if value is None or isinstance(value, str | bytes):
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
