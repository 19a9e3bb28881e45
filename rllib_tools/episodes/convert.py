"""Episodes as RLlib's episode objects or as its `SampleBatch`, and back."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import tree
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch, concat_samples

from rllib_tools.episodes.episode import Episode, is_unfinished, whole_field
from rllib_tools.episodes.stacking import as_float

# The columns of a batch that a record holds, apart from the infos.
STEP_COLUMNS = ("obs", "new_obs", "actions", "rewards", "terminateds", "truncateds", "eps_id", "t")


def to_batch(episode: Episode) -> SampleBatch | MultiAgentBatch:
    """A batch in which row t holds one whole step: `obs`, `actions`, and the env's answer.

    A multi-agent episode gives a `MultiAgentBatch` by module, in which `agent_index` is the
    agent's position in `episode.agents`.
    """
    if episode.agents is None:
        return single_agent_batch(episode)
    by_module: dict[str, list[Any]] = defaultdict(list)
    for position, (agent, own) in enumerate(episode.agents.items()):
        if own["length"]:
            rows = single_agent_batch(episode.agent(agent))
            rows[SampleBatch.AGENT_INDEX] = np.full(own["length"], position)
            by_module[own["module"]].append(rows)
    batches = {
        module: cast(SampleBatch, concat_samples(parts)) for module, parts in by_module.items()
    }
    return MultiAgentBatch(batches, episode.length)


def single_agent_batch(episode: Episode) -> SampleBatch:
    steps = np.arange(episode.length)
    last = steps == episode.length - 1
    digest = hashlib.sha256(str(episode.episode_id).encode()).digest()
    columns: dict[str, Any] = {
        SampleBatch.EPS_ID: np.full(episode.length, int.from_bytes(digest[:6], "big")),
        SampleBatch.T: steps,
        SampleBatch.TERMINATEDS: last & episode.terminated,
        SampleBatch.TRUNCATEDS: last & is_unfinished(episode),
    }
    spaces = episode.spaces or {}
    observations = episode.observations
    if observations is not None:
        if observations[-1] is None:  # an agent left unseen; RLlib repeats its last one too
            observations = [*observations[:-1], observations[-2]]
        columns[SampleBatch.OBS] = _stacked(observations[:-1], spaces.get("observation"))
        columns[SampleBatch.NEXT_OBS] = _stacked(observations[1:], spaces.get("observation"))
    if episode.actions is not None:
        columns[SampleBatch.ACTIONS] = _stacked(episode.actions, spaces.get("action"))
    if episode.rewards is not None:
        columns[SampleBatch.REWARDS] = np.asarray(episode.rewards)
    if episode.infos is not None:
        columns[SampleBatch.INFOS] = [{} if info is None else info for info in episode.infos[1:]]
    columns |= {f"policy/{name}": values for name, values in (episode.policy or {}).items()}
    return SampleBatch(columns)


def _stacked(steps: Any, space: dict[str, Any] | None) -> Any:
    if isinstance(steps, np.ndarray):
        return steps
    steps = [as_in_space(step, space) for step in steps]
    return tree.map_structure(lambda *leaves: np.stack(leaves), *steps)


def to_episodes(batch: SampleBatch) -> Iterator[Episode]:
    """Splits a batch into episodes. What a batch does not hold is None, not made up."""
    count = len(batch)
    flags = [
        np.asarray(batch[name], dtype=bool) if name in batch else np.zeros(count, dtype=bool)
        for name in (SampleBatch.TERMINATEDS, SampleBatch.TRUNCATEDS)
    ]
    ends = flags[0] | flags[1]
    if SampleBatch.EPS_ID in batch:
        ids = np.asarray(batch[SampleBatch.EPS_ID])
        ends[:-1] |= ids[1:] != ids[:-1]
    edges = sorted({0, count, *(np.flatnonzero(ends) + 1).tolist()})
    for start, stop in itertools.pairwise(edges):
        if SampleBatch.T in batch and batch[SampleBatch.T][start] > 0:
            raise ValueError(
                f"The batch holds an episode from step {batch[SampleBatch.T][start]} on, and a "
                "record starts at the reset. Sample with batch_mode='complete_episodes'."
            )

        def column(name: str, start: int = start, stop: int = stop) -> list[Any] | None:
            return [_row(batch[name], t) for t in range(start, stop)] if name in batch else None

        observations, following = column(SampleBatch.OBS), column(SampleBatch.NEXT_OBS)
        infos = column(SampleBatch.INFOS)
        # Without `new_obs` it is from `get_sample_batch()`, whose infos start with the reset's.
        aligned = following is not None or observations is None
        if observations:
            observations.append(following[-1] if following else None)
        if infos:
            infos = [None, *infos] if aligned else [*infos, None]
        yield Episode(
            length=stop - start,
            observations=observations,
            actions=column(SampleBatch.ACTIONS),
            rewards=column(SampleBatch.REWARDS),
            infos=infos,
            terminated=bool(flags[0][stop - 1]),
            truncated=bool(flags[1][stop - 1]),
        )


def _row(column: Any, t: int) -> Any:
    if isinstance(column, dict):
        return {key: _row(part, t) for key, part in column.items()}
    if isinstance(column, tuple):
        return tuple(_row(part, t) for part in column)
    return column[t]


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
