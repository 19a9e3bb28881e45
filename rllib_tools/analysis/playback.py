"""Plays an episode's seed and actions on an env, and compares what comes of it."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rllib_tools.analysis.difference import Difference, find
from rllib_tools.analysis.envs import Env
from rllib_tools.episodes.episode import Episode, end_flags
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import snapshot

# What one reset or step gave, by field. "env" is there in place of the others if the env raised.
Step = dict[str, object]


@dataclass(frozen=True)
class Mismatch:
    """How two plays differ.

    Attributes:
        course: The first difference in anything but the infos.
        info: The first difference in the infos, up to that step.
        info_keys: All that differ, up to that step.
    """

    course: Difference | None
    info: Difference | None
    info_keys: list[str]

    def first(self, skip_infos: bool = False) -> Difference | None:
        found = [each for each in (self.course, None if skip_infos else self.info) if each]
        return min(found, key=lambda each: each.step, default=None)


def recorded_steps(episode: Episode) -> Iterator[Step]:
    for t in range(episode.length + 1):
        step: Step = {}
        if episode.observations is not None:
            step["obs"] = episode.observations[t]
        if t and episode.rewards is not None:
            step["reward"] = episode.rewards[t - 1]
        if episode.infos is not None:
            step["info"] = episode.infos[t]
        if t:
            last = t == episode.length
            step.update(
                terminated=episode.terminated and last, truncated=episode.truncated and last
            )
        yield step


def play(
    episode: Episode, env: Env, after_step: Callable[[object], None] = lambda observation: None
) -> Iterator[Step]:
    """Ends early if the env raises, or ends the episode."""
    for t in range(episode.length + 1):
        try:
            step = _step(episode, env, t)
        except Exception as error:
            yield {"env": repr(error)}
            return
        after_step(step["obs"])
        yield step
        if step.get("terminated") or step.get("truncated"):
            return


def _step(episode: Episode, env: Env, t: int) -> Step:
    if t == 0:
        observation, info = env.reset(seed=episode.seed)
        return {"obs": snapshot(observation), "info": snapshot(info)}
    observation, reward, terminated, truncated, info = env.step(
        copy.deepcopy(episode.actions[t - 1])
    )
    flags: tuple[object, object] = terminated, truncated
    if isinstance(flags[0], dict) and isinstance(flags[1], dict):
        flags = end_flags(flags[0], flags[1], t == episode.length and episode.ending != "cut")
    given = {"obs": observation, "reward": reward, "info": info}
    ending = dict(zip(("terminated", "truncated"), map(bool, flags), strict=True))
    return {**{name: snapshot(value) for name, value in given.items()}, **ending}


def compare(expected: Iterator[Step], played: Iterator[Step]) -> Mismatch:
    """Goes by the fields that `expected` has, and stops where the courses part."""
    info: Difference | None = None
    keys: dict[str, None] = {}
    for t, (one, other) in enumerate(zip(expected, played, strict=False)):
        if "env" in one or "env" in other:
            if one.get("env") == other.get("env"):
                break
            raised = (str(step.get("env", "a step")) for step in (one, other))
            return Mismatch(Difference(t, "env", *raised), info, list(keys))
        for name in one.keys() & {"info"}:
            for key, found in _differing(t, name, one[name], other[name]):
                info, keys[key] = info or found, None
        for name in ("obs", "reward", "terminated", "truncated"):
            if name in one and (course := find(t, name, one[name], other[name])):
                return Mismatch(course, info, list(keys))
    return Mismatch(None, info, list(keys))


def _differing(t: int, name: str, one: object, other: object) -> Iterator[tuple[str, Difference]]:
    """Yields each key of nested dicts whose values differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in {**one, **other}:
            inner = f"{name}/{segment(key)}"
            if key in one and key in other:
                yield from _differing(t, inner, one[key], other[key])
            elif found := find(
                t, name, *({key: each[key]} if key in each else {} for each in (one, other))
            ):
                yield inner, found
    elif found := find(t, name, one, other):
        yield name, found
