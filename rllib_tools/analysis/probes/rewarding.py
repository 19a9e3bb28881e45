"""Looks for a reward that depends on something which only the next observation shows."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_tools.analysis.probes.bench import Bench, Play
from rllib_tools.analysis.probes.reporting import Report
from rllib_tools.episodes.episode import Episode

_NUM_STEPS, _MAX_EPISODES, _MAX_DIMENSIONS, _MAX_ACTIONS = 2000, 500, 32, 8
# The next observation must explain this share of what the present one leaves unexplained.
_GAIN = 0.3
# And the present one may add no more than this share of that.
_REST = 0.1


def explain_the_reward(bench: Bench, report: Report) -> None:
    """Fits the reward of random steps, by the action times each dimension that no action moves."""
    space, action_space = bench.observation_spaces.get(None), bench.action_spaces.get(None)
    if not isinstance(space, spaces.Box) or not isinstance(
        action_space, spaces.Box | spaces.Discrete
    ):
        return
    if spaces.flatdim(space) > _MAX_DIMENSIONS or spaces.flatdim(action_space) > _MAX_ACTIONS:
        return
    outside = _not_moved_by_actions(bench)
    played: list[Episode] = []
    while outside and sum(e.length for e in played) < _NUM_STEPS and len(played) < _MAX_EPISODES:
        played.append(bench.play(Play(len(played), pin=len(played))))
        if played[-1].incident:
            return
    if not played:
        return
    now, then = (
        np.concatenate([_rows(e)[part] for e in played]) for part in (np.s_[:-1], np.s_[1:])
    )
    rewards = np.concatenate([each.rewards for each in played]).astype(float)
    actions = np.array([spaces.flatten(action_space, a) for each in played for a in each.actions])
    actions = actions - actions.mean(axis=0)

    def times_action(values: np.ndarray) -> np.ndarray:
        return np.reshape(actions[:, :, None] * values[:, None], (len(actions), -1))

    def unexplained(*columns: np.ndarray) -> float:
        inputs = np.column_stack([np.ones(len(rewards)), actions, now, then[:, outside], *columns])
        fitted = inputs @ np.linalg.lstsq(inputs, rewards, rcond=None)[0]
        return float(((rewards - fitted) ** 2).sum())

    present = unexplained(times_action(now))
    for column in outside if np.isfinite(now).all() and np.isfinite(then).all() else ():
        both = unexplained(times_action(now), times_action(then[:, [column]]))
        swapped = np.where(np.arange(now.shape[1]) == column, then, now)
        gain, rest = present - both, unexplained(times_action(swapped)) - both
        if gain > max(_GAIN * present, 1e-6 * rewards.var() * len(rewards)) and rest < _REST * gain:
            shown: dict[str, Any] = {"series": f"obs/{column}", "num_steps": len(rewards)}
            report.say("next", episodes=played[:1], share=gain / present, **shown)
            return


def _rows(episode: Episode) -> np.ndarray:
    return np.array(episode.observations, float).reshape(episode.length + 1, -1)


def _not_moved_by_actions(bench: Bench) -> list[int]:
    """The dimensions that vary, and are the same whatever the agent does."""
    is_same, varies = np.bool_(True), np.bool_(False)
    for seed in range(4):
        pair = [bench.play(Play(seed, max_steps=30, action_seed=each)) for each in (seed, seed + 9)]
        if any(each.incident for each in pair):
            return []
        one, other = (_rows(each)[: min(e.length for e in pair) + 1] for each in pair)
        is_same, varies = is_same & (one == other).all(axis=0), varies | (one != one[0]).any(axis=0)
    return np.flatnonzero(is_same & varies).tolist()
