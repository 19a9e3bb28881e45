"""Episodes as RLlib's `SampleBatch`, and back."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import tree
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch, concat_samples

from rllib_tools.episodes.convert.rllib_episode import as_in_space
from rllib_tools.episodes.episode import Episode, is_unfinished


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
