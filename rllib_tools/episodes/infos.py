"""What an episode's infos say at its end."""

import contextlib
import math
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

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
    """The record's field `success`: the latest flag that a step gave, or None if none gave one.

    With several agents it is the flag of `__common__`, or else the mean of the agents' flags.
    """
    if episode.agents is None:
        flags_back = map(_flag, _latest_first(episode))
        return next((flag for flag in flags_back if flag is not None), None)
    flags = success_by_agent(episode)
    return team_success(flags, flags, flags) if flags else None


def success_by_agent(episode: "Episode") -> dict[Hashable, float]:
    """The latest flag of each agent that has one. `__common__` counts as an agent."""
    flags: dict[Hashable, float] = {}
    for by_agent in () if episode.agents is None else _latest_first(episode):
        for agent, info in by_agent.items():
            if agent not in flags and (flag := _flag(info)) is not None:
                flags[agent] = flag
    return flags


def _latest_first(episode: "Episode") -> Iterator[dict[Any, Any]]:
    """The infos of the steps, without the reset's, which may still hold the last episode's flag."""
    infos = () if episode.infos is None else episode.infos[:0:-1]
    return (info for info in infos if info and isinstance(info, dict))


def team_success(
    flags: Mapping[Any, float], agents: Iterable[Any], reporting: Container[Any]
) -> float:
    """One episode's success, in which an agent that reports it elsewhere and not here has failed.

    Many envs set the flag only on success. An agent that never reports is left out, since it may
    be an opponent with no goal. `agents` took part in this episode, and `reporting` have a flag in
    any episode.
    """
    if COMMON in flags:
        return flags[COMMON]
    judged = {*flags, *(agent for agent in agents if agent in reporting)}
    return sum(flags.values()) / len(judged) if judged else 0.0


def _flag(info: object) -> float | None:
    """The first of `SUCCESS_KEYS` that holds one finite number, or a bool also as text."""
    for key in SUCCESS_KEYS if isinstance(info, dict) else ():
        value = info.get(key)  # type: ignore[attr-defined]
        if isinstance(value, str):
            value = {"true": 1, "false": 0}.get(value.lower())
        if value is not None and not isinstance(value, bytes):
            with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
                number = float(np.asarray(value).item())
                if math.isfinite(number):
                    return number
    return None
