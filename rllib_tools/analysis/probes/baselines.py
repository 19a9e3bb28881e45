"""Plays random and constant policies, for their scores and for the checks that read episodes."""

import contextlib
import json
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_tools.analysis.probes.bench import (
    FIRST_SEED,
    MAX_STEPS,
    Bench,
    ForbiddenError,
    OutOfTimeError,
    Play,
)
from rllib_tools.analysis.probes.reporting import Report
from rllib_tools.episodes.episode import Episode
from rllib_tools.support import masks
from rllib_tools.support.policies import CONSTANT, RANDOM, Space, as_action

NUM_EPISODES = 16
# For the random policy, for all constant ones, and for the search for rare events.
STEP_BUDGET = 12_000
_MAX_CHOICES = 8
_MAX_RARE_EPISODES = 400


def play_random(bench: Bench, report: Report) -> None:
    _play(bench, report, RANDOM, STEP_BUDGET)


def play_constants(bench: Bench, report: Report) -> None:
    policies = _constants(list(bench.action_spaces.values()))
    end = bench.deadline
    for done, policy in enumerate(policies):
        bench.deadline = time.monotonic() + (end - time.monotonic()) / (len(policies) - done)
        try:
            _play(bench, report, policy, STEP_BUDGET // len(policies))
        except ForbiddenError:
            report.say("forbidden", policy=policy)


def _play(bench: Bench, report: Report, policy: str, budget: int) -> None:
    """Stops early with fewer episodes, since a mean of those is still a score."""
    played: list[Episode] = []
    with contextlib.suppress(OutOfTimeError):
        while len(played) < NUM_EPISODES and sum(each.length for each in played) < budget:
            play = Play(FIRST_SEED + len(played), policy, MAX_STEPS, pin=None)
            played.append(bench.play(play))
            _look_at(bench, report, play, played[-1])
    report.evaluation(policy, played)


def search_for_rare_events(bench: Bench, report: Report) -> None:
    """Plays many more episodes, and keeps only the odd ones."""
    end = bench.num_steps + STEP_BUDGET
    with contextlib.suppress(OutOfTimeError):
        for seed in range(_MAX_RARE_EPISODES):
            play = Play(seed, max_steps=MAX_STEPS, pin=None)
            episode = bench.play(play)
            _look_at(bench, report, play, episode)
            if episode.incident:
                report.keep(episode)
            elif _leaves_its_space(bench, play) and not report.has_said("outside"):
                report.say("outside", episodes=[episode], is_sampled=True)
            if episode.incident or bench.num_steps > end:
                return


def _look_at(bench: Bench, report: Report, play: Play, episode: Episode) -> None:
    if bench.is_multi_agent and not report.has_said("agents"):
        from rllib_tools.analysis.probes.agents import broken_rule  # loads Ray, as the env has

        if broken := broken_rule(bench, play.answers):
            report.say("agents", episodes=[episode], **broken)
    # Among several agents, one that is not to move may rightly have no choice.
    if not bench.is_multi_agent and not report.has_said("empty mask"):
        for step, (observation, info) in enumerate(list(_states(play))[: episode.length]):
            choices = masks.allowed(bench.action_spaces[None], observation, info)
            if choices is not None and not any(own.any() for own in choices):
                report.say("empty mask", episodes=[episode], step=step)
                return


def _states(play: Play) -> Iterator[tuple[Any, Any]]:
    """The observation and the info of the reset, and of each step."""
    yield from play.answers[:1]
    yield from ((answer[1], answer[5]) for answer in play.answers[1:])


def _leaves_its_space(bench: Bench, play: Play) -> bool:
    space = bench.observation_spaces.get(None)
    if not isinstance(space, spaces.Box):
        return False
    values = np.array([observation for observation, _ in _states(play)])
    return values.shape[1:] == space.shape and bool(
        ((values < space.low) | (values > space.high)).any()
    )


def _constants(action_spaces: list[Space]) -> list[str]:
    """The constant policies to try, which must suit every agent."""
    found = []
    for value in _values(action_spaces[0]):
        with contextlib.suppress(ValueError, TypeError, KeyError):
            for space in action_spaces:
                as_action(space, value)
            found.append(CONSTANT + json.dumps(value, separators=(",", ":")))
    return list(dict.fromkeys(found))


def _values(space: Space) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        first, count = int(space.start), int(space.n)
        return [round(e) for e in np.linspace(first, first + count - 1, min(count, _MAX_CHOICES))]
    if isinstance(space, spaces.MultiDiscrete):
        return [_short(space.start), _short(space.start + space.nvec - 1)]
    if isinstance(space, spaces.Box) and space.is_bounded():
        middle = (space.low / 2 + space.high / 2).astype(space.dtype)
        return [0, *map(_short, (middle, space.low, space.high))]
    return [0, 1]


def _short(values: np.ndarray) -> Any:
    """One number for an array that has no other."""
    numbers = [float(f"{each}") for each in values.ravel()]
    numbers = [int(each) if each.is_integer() else each for each in numbers]
    return numbers[0] if len(set(numbers)) == 1 else numbers
