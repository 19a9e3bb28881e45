"""What an episode's infos say at its end."""

from typing import Any

from rllib_tools.episodes.episode import Episode


def last_infos(episode: Episode) -> list[tuple[int, Any]]:
    """The last info with its step. In a multi-agent env each agent's last, as `{agent: info}`."""
    if episode.infos is None:
        return []
    if episode.agents is None:
        return [(episode.length, episode.infos[-1])]
    steps = {agent: step for step, infos in enumerate(episode.infos) for agent in infos}
    return [(step, {agent: episode.infos[step][agent]}) for agent, step in steps.items()]


def success(episode: Episode) -> float | None:
    """The last `is_success`: that of `__common__` if it has one, else the mean over agents."""
    if episode.agents is None:
        return None if episode.infos is None else _flag(episode.infos[-1])
    by_agent = {agent: info for _, each in last_infos(episode) for agent, info in each.items()}
    common = by_agent.get("__common__")
    infos = [common] if _flag(common) is not None else list(by_agent.values())
    flags = [flag for flag in map(_flag, infos) if flag is not None]
    return sum(flags) / len(flags) if flags else None


def _flag(info: object) -> float | None:
    value = info.get("is_success") if isinstance(info, dict) else None
    try:
        return None if value is None or isinstance(value, str) else float(value)
    except (TypeError, ValueError):
        return None
