"""Builds RLlib's episode objects from the steps of a record, for `Episode.to_rllib`."""

from typing import Any

import numpy as np
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rllib_tools.episodes.episode import Episode, is_unfinished, whole_field
from rllib_tools.episodes.stacking import as_float


def as_in_space(value: Any, space: dict[str, Any] | None) -> Any:
    """Makes an array of a list that stands for one. RLlib takes any list for a structure."""
    space = space or {}
    parts = space.get("spaces")
    if isinstance(value, dict):
        parts = parts if isinstance(parts, dict) else {}
        return {key: as_in_space(part, parts.get(str(key))) for key, part in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if space.get("type") == "Tuple" or (not space and isinstance(value, tuple)):
        return tuple(map(as_in_space, value, parts or [None] * len(value)))
    return np.array(value, space.get("dtype"))


def module_scale(action: Any, space: dict[str, Any] | None) -> Any:
    """Undoes RLlib's `normalize_actions` on a bounded Box.

    That stretches [-1, 1] to one of floats, and shifts 0 to the lower bound of one of integers.
    """
    if space is None:
        raise ValueError("The record has no `spaces`, so its actions cannot be rescaled.")
    if space["type"] == "Dict":
        return {key: module_scale(part, space["spaces"][str(key)]) for key, part in action.items()}
    if space["type"] == "Tuple":
        return tuple(map(module_scale, action, space["spaces"]))
    if space["type"] != "Box" or not space.get("bounded", True):
        return action
    low, high = (np.resize(np.array(space[k], float), space["shape"]) for k in ("low", "high"))
    # Records of 0.1.0 have no `bounded`, and hold infinity as the largest int64.
    infinity = 2**63 if "int" in space["dtype"] else np.inf
    if not np.abs([low, high]).max() < infinity:
        return action
    if "int" in space["dtype"]:
        # In int64, since the width of a range need not fit the dtype of its bounds.
        return np.asarray(action, np.int64) - low.astype(np.int64)
    if space["dtype"] not in ("float32", "float64"):
        return action
    return (2 * (action - low) / np.where(high > low, high - low, 1) - 1).astype(space["dtype"])


def convert(episode: Episode, normalize_actions: bool) -> SingleAgentEpisode | MultiAgentEpisode:
    observations = whole_field(episode, "observations")
    actions, rewards = whole_field(episode, "actions"), whole_field(episode, "rewards")
    spaces, agents = episode.spaces or {}, episode.agents
    terminated, truncated = episode.terminated, is_unfinished(episode)

    def in_spaces(steps: Any, space: dict[str, Any] | None) -> list[Any]:
        whole = space if agents is None else {"type": "Dict", "spaces": space}
        return [as_in_space(step, whole) for step in steps]

    infos = [info or {} for info in episode.infos or [{}] * len(observations)]
    space = spaces.get("action")
    observations = in_spaces(observations, spaces.get("observation"))
    actions = in_spaces(actions, space)
    if agents is None:
        return SingleAgentEpisode(
            episode.episode_id,
            observations=observations,
            actions=[module_scale(a, space) if normalize_actions else a for a in actions],
            rewards=list(map(as_float, rewards)),
            infos=infos,
            terminated=terminated,
            truncated=truncated,
            len_lookback_buffer=0,
        )

    result = MultiAgentEpisode(
        episode.episode_id, agent_to_module_mapping_fn=lambda agent, _: agents[agent]["module"]
    )
    result.add_env_reset(observations=observations[0], infos=infos[0])
    latest = dict(observations[0])
    for t, (action, reward) in enumerate(zip(actions, rewards, strict=True), 1):
        seen, last = observations[t], t == len(actions)
        latest.update(seen)
        ending = {agent: own for agent, own in agents.items() if own["ended_at"] == t}
        # RLlib wants a last observation of each agent that is truncated.
        cut_off = [a for a, own in ending.items() if not own["terminated"] or (last and truncated)]
        unseen = {agent: latest[agent] for agent in cut_off if agent in latest}
        if normalize_actions:
            action = {a: module_scale(part, space and space[str(a)]) for a, part in action.items()}
        result.add_env_step(
            observations={**unseen, **seen},
            actions=action,
            rewards={**dict.fromkeys(unseen, 0.0), **reward},
            infos=infos[t],
            terminateds={
                **{a: own["terminated"] for a, own in ending.items()},
                "__all__": last and terminated,
            },
            truncateds={
                **{a: own["truncated"] for a, own in ending.items()},
                "__all__": last and truncated,
            },
        )
    return result
