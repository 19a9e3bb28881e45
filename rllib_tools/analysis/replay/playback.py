"""Plays an episode's seed and actions on an env, and compares what comes of it."""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis.difference import Difference, find
from rllib_tools.analysis.replay.envs import Env
from rllib_tools.episodes.episode import Episode, end_flags, num_dropped
from rllib_tools.episodes.generators import restore_rng_state
from rllib_tools.episodes.incidents import error_of, failing_step
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import snapshot

# What one reset or step gave, by field. "env" is there in place of the others if the env raised.
Step = dict[str, object]

NO_EXCEPTION = "a step"

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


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


def last_step(episode: Episode) -> int:
    """The number of the last call that the env got, which may have raised."""
    return episode.length if episode.error is None else failing_step(episode)


def recorded_steps(episode: Episode) -> Iterator[Step]:
    for t in range(last_step(episode) + 1):
        if episode.error is not None and t == last_step(episode):
            yield _raised(episode.error)
            return
        step: Step = {}
        if episode.observations is not None and t >= num_dropped(episode, "observations"):
            step["obs"] = episode.observations[t]
        if t and episode.rewards is not None:
            step["reward"] = episode.rewards[t - 1]
        if episode.infos is not None and t >= num_dropped(episode, "infos"):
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
    for t in range(last_step(episode) + 1):
        try:
            step = play_step(episode, env, t)
        except Exception as error:
            yield _raised(error_of(error, ""))
            return
        after_step(step["obs"])
        yield step
        if step.get("terminated") or step.get("truncated"):
            return


def play_step(episode: Episode, env: Env, t: int) -> Step:
    if t == 0:
        if episode.seed is None and episode.rng_state:
            restore_rng_state(env, episode.rng_state)
        observation, info = env.reset(seed=episode.seed)
        return {"obs": snapshot(observation), "info": snapshot(info)}
    action = episode.actions[t - 1] if t <= episode.length else (episode.error or {})["action"]
    observation, reward, terminated, truncated, info = env.step(copy.deepcopy(action))
    flags: tuple[object, object] = terminated, truncated
    if isinstance(flags[0], dict) and isinstance(flags[1], dict):
        flags = end_flags(flags[0], flags[1], t == episode.length and episode.ending != "cut")
    given = {"obs": observation, "reward": reward, "info": info}
    ending = dict(zip(("terminated", "truncated"), map(bool, flags), strict=True))
    return {**{name: snapshot(value) for name, value in given.items()}, **ending}


def _raised(error: dict[str, Any]) -> Step:
    message = _ADDRESS.sub("", str(error.get("message")))
    return {"env": f"{error.get('type')}({message!r})"}


def compare(expected: Iterator[Step], played: Iterator[Step]) -> Mismatch:
    """Goes by the fields that `expected` has, and stops where the courses part."""
    info: Difference | None = None
    keys: dict[str, None] = {}
    for t, (one, other) in enumerate(zip(expected, played, strict=False)):
        if "env" in one or "env" in other:
            if one.get("env") == other.get("env"):
                break
            raised = (str(step.get("env", NO_EXCEPTION)) for step in (one, other))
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
