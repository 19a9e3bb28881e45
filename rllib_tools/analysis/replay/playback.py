"""Plays an episode's seed and actions on an env, and compares the steps with the record."""

import contextlib
import copy
import faulthandler
import multiprocessing
import re
import signal
import tempfile
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import IO, Any

from rllib_tools.analysis.difference import Difference, find
from rllib_tools.analysis.replay.envs import Env, Recipe
from rllib_tools.episodes.episode import Episode, end_flags, num_dropped
from rllib_tools.episodes.generators import restore_rng_state
from rllib_tools.episodes.incidents import error_of, failing_step
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import snapshot

# What one reset or step gave, by field. "env" is there in place of the others if the env raised.
Step = dict[str, object]

NO_EXCEPTION = "a step"

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
# The frames of ctypes are not the env's own line.
_FRAME = re.compile(r'File "(?!.*ctypes)(.*)", line (\d+) in (\S+)')


@dataclass(frozen=True)
class Mismatch:
    """How two plays differ."""

    course: Difference | None  # the first difference in anything but the infos
    info: Difference | None  # the first difference in the infos, up to that step
    info_keys: list[str]  # all that differ, up to that step

    def first(self, skip_infos: bool = False) -> Difference | None:
        candidates = [self.course] if skip_infos else [self.course, self.info]
        return min(filter(None, candidates), key=lambda each: each.step, default=None)


def last_step(episode: Episode) -> int:
    """The number of the last call that the env got, which may have raised."""
    return episode.length if episode.error is None else failing_step(episode)


def action_at(episode: Episode, step: int) -> Any:
    """The action that answered an observation. The last may be one on which the env raised."""
    if step < episode.length:
        return episode.actions[step]
    return (episode.error or {})["action"]


def recorded_steps(episode: Episode) -> Iterator[Step]:
    # Statistics that were too large for the record leave the observations on an unknown scale.
    lacks_scale = (episode.normalisation or {}).get("observations", ()) is None
    has_observations = episode.observations is not None and not lacks_scale
    for t in range(last_step(episode) + 1):
        if episode.error is not None and t == last_step(episode):
            yield _raised(episode.error)
            return
        step: Step = {}
        if has_observations and t >= num_dropped(episode, "observations"):
            step["obs"] = episode.observations[t]
        if t and episode.rewards is not None:
            step["reward"] = episode.rewards[t - 1]
        if episode.infos is not None and t >= num_dropped(episode, "infos"):
            step["info"] = episode.infos[t]
        if t:
            step["terminated"] = episode.terminated and t == episode.length
            step["truncated"] = episode.truncated and t == episode.length
        yield step


def play(
    episode: Episode, env: Env, after_step: Callable[[object], None] = lambda observation: None
) -> Iterator[Step]:
    """Yields what the env gives for the recorded seed and actions, until it ends or raises."""
    for t in range(last_step(episode) + 1):
        try:
            step = _named(play_step, f"step {t} of episode {episode.episode_id}")(episode, env, t)
        except (Exception, SystemExit) as error:  # an env may call `sys.exit`
            yield _raised(error_of(error, ""))
            return
        after_step(step["obs"])
        yield step
        if step.get("terminated") or step.get("truncated"):
            return


def _named(function: Callable[..., Step], name: str) -> Callable[..., Step]:
    """A function under another name. If the env segfaults, faulthandler can print only names."""
    return types.FunctionType(function.__code__.replace(co_name=name), function.__globals__)


def play_step(episode: Episode, env: Env, t: int) -> Step:
    """Makes call number `t` on the env, where 0 is the reset, and returns what it gave."""
    if t == 0:
        if episode.seed is None and episode.rng_state:
            restore_rng_state(env, episode.rng_state)
        observation, info = env.reset(seed=episode.seed)
        return {"obs": snapshot(observation), "info": snapshot(info)}
    action = action_at(episode, t - 1)
    observation, reward, terminated, truncated, info = env.step(copy.deepcopy(action))
    flags: tuple[object, object] = terminated, truncated
    if isinstance(flags[0], dict) and isinstance(flags[1], dict):
        flags = end_flags(flags[0], flags[1], t == episode.length and episode.ending != "cut")
    return {
        "obs": snapshot(observation),
        "reward": snapshot(reward),
        "info": snapshot(info),
        "terminated": bool(flags[0]),
        "truncated": bool(flags[1]),
    }


def _raised(error: dict[str, Any]) -> Step:
    message = _ADDRESS.sub("", str(error.get("message")))
    return {"env": f"{error.get('type')}({message!r})"}


def compare(expected: Iterator[Step], played: Iterator[Step]) -> Mismatch:
    """Compares two plays in the fields that `expected` has, up to where their courses part."""
    info: Difference | None = None
    keys: dict[str, None] = {}
    for t, (one, other) in enumerate(zip(expected, played, strict=False)):
        if "env" in one or "env" in other:
            if one.get("env") == other.get("env"):
                break
            raised = (str(step.get("env", NO_EXCEPTION)) for step in (one, other))
            return Mismatch(Difference(t, "env", *raised), info, list(keys))
        if "info" in one:
            for key, found in _differing(t, "info", one["info"], other["info"]):
                info = info or found
                keys[key] = None
        for name in ("obs", "reward", "terminated", "truncated"):
            course = find(t, name, one[name], other[name]) if name in one else None
            if course is not None:
                return Mismatch(course, info, list(keys))
    return Mismatch(None, info, list(keys))


def _differing(t: int, name: str, one: object, other: object) -> Iterator[tuple[str, Difference]]:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        if found := find(t, name, one, other):
            yield name, found
        return
    for key in {**one, **other}:
        inner = f"{name}/{segment(key)}"
        if key in one and key in other:
            yield from _differing(t, inner, one[key], other[key])
            continue
        ours, theirs = ({key: own[key]} if key in own else {} for own in (one, other))
        if found := find(t, name, ours, theirs):
            yield inner, found


def play_in_another_process(episode: Episode, recipe: Recipe) -> tuple[list[Step], str] | None:
    """What the env gave until it ended its process, and how and where. None if it lived on."""
    # Forked, as gymnasium's own sub-envs are, so that the recipe need not pickle.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    steps = []
    with tempfile.TemporaryFile("w+") as stack, receiver:
        process = context.Process(target=_play_and_send, args=(episode, recipe, sender, stack))
        process.start()
        sender.close()
        with contextlib.suppress(EOFError):
            while (step := receiver.recv()) is not None:
                steps.append(step)
            process.join()
            return None
        process.join()
        stack.seek(0)
        frame = _FRAME.search(stack.read())
    code = process.exitcode or 0
    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return steps, f"{how}, in {frame[3]} at {frame[1]}:{frame[2]}." if frame else f"{how}."


def _play_and_send(episode: Episode, recipe: Recipe, sender: Connection, stack: IO[str]) -> None:
    faulthandler.enable(stack, all_threads=False)
    with contextlib.suppress(ValueError):  # the caller builds the env too, and then says why not
        for step in play(episode, recipe.build(episode)):
            sender.send(step)
    sender.send(None)
