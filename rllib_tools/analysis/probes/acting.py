"""Changes the actions of an episode, to see whether the env responds."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tree
from gymnasium import spaces

from rllib_tools.analysis.difference import find
from rllib_tools.analysis.probes.bench import FIRST_SEED, Bench, Play
from rllib_tools.analysis.probes.reporting import Report
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import segment
from rllib_tools.support import masks
from rllib_tools.support.policies import Space, as_action

# An action counts as without effect once it was changed at so many steps, in so many episodes.
ENOUGH_CHANGES, _MIN_EPISODES, _MAX_EPISODES = 200, 3, 40
_FIRST_LOOK, _WHOLE_EPISODE = 12, 2000
_MAX_PARTS, _MAX_AGENTS, _MAX_FOR_ALL_PAIRS = 64, 4, 8
_Pair = tuple[Any, Any]


class _Part(NamedTuple):
    """One number of an action: its place in the action's structure, and in that array."""

    path: tuple[Any, ...]
    at: tuple[int, ...]
    low: Any
    high: Any
    is_choice: bool

    @property
    def name(self) -> str:
        return "/".join(map(segment, [*self.path, *(self.at or [0][: not self.path])]))


def _parts(space: Space, path: tuple[Any, ...] = ()) -> Iterator[_Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(inner, (*path, key))
        return
    own: Any = space
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low, high = own.start, own.start + getattr(own, "nvec", getattr(own, "n", 0)) - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    else:
        return
    for index in np.ndindex(np.shape(low)):
        ends = (np.asarray(each)[index].item() for each in (low, high))
        yield _Part(path, index, next(ends), next(ends), not isinstance(space, spaces.Box))


class _Swap:
    """A `Change` of one part. Of a choice, `pair[0]` becomes `pair[1]`.

    Of a number, `pair` is a range, within which it moves by half of that range.
    """

    def __init__(self, agent: Any, space: Space, part: _Part, pair: _Pair) -> None:
        self._agent, self._space, self._part, self._pair = agent, space, part, pair
        self.num_changes = 0

    def __call__(self, step: int, agent: Any, action: Any, choices: Any) -> Any:
        if agent != self._agent:
            return action
        changed = as_action(self._space, tree.map_structure_with_path(self._in_leaf, action))
        if find(0, "", action, changed) is None or not masks.permits(self._space, choices, changed):
            return action
        self.num_changes += 1
        return changed

    def _in_leaf(self, path: tuple[Any, ...], leaf: Any) -> Any:
        part, values, (first, last) = self._part, np.array(leaf), self._pair
        if path != part.path:
            return leaf
        value, width = values[part.at].item(), last - first
        if part.is_choice:
            values[part.at] = last if value == first else value
        elif not np.isfinite(width):
            values[part.at] = np.clip(value + 10, first, last)
        elif first <= value <= last:
            values[part.at] = np.clip(first + (value - first + width / 2) % width, first, last)
        return values


def change_each_part(bench: Bench, report: Report) -> None:
    """Changes one part of the action throughout an episode, until anything else changes."""
    if not is_repeatable(bench):
        report.say("effects", obstacle="The env does not repeat an episode, so none can be varied.")
        return
    usual: dict[tuple[int, int], tuple[Play, Episode]] = {}
    for agent, space in list(bench.action_spaces.items())[:_MAX_AGENTS]:
        parts = list(itertools.islice(_parts(space), _MAX_PARTS))
        for part in parts:
            name = "/".join(["action", *[segment(agent)] * (agent is not None), part.name])
            if part.low == part.high and not part.is_choice:
                episode = bench.play(Play(FIRST_SEED, max_steps=_FIRST_LOOK))
                report.say("effects", episodes=[episode], series=name, bound=part.low)
                continue
            pairs = list(_pairs(part))
            tried = {pair: _try(bench, _Swap(agent, space, part, pair), usual) for pair in pairs}
            if alike := {pair: found for pair, found in tried.items() if found}:
                episodes, num_changes = next(iter(alike.values()))
                seen = [
                    episode for (_, length), (_, episode) in usual.items() if length > _FIRST_LOOK
                ]
                report.say(
                    "effects",
                    episodes=episodes,
                    series=name,
                    num_changes=num_changes,
                    is_whole=len(alike) == len(pairs),
                    is_late_unseen=any(each.ending == "cut" for each in seen),
                    is_goal_unseen={each.success for each in seen} - {None} == {0},
                    is_choice=part.is_choice,
                    alike=list(alike),
                )
    report.say("effects")


def _pairs(part: _Part) -> Iterator[_Pair]:
    if not part.is_choice:
        yield part.low, part.high
        middle = part.low / 2 + part.high / 2
        if np.isfinite(middle) and isinstance(part.low, float):
            yield from ((part.low, middle), (middle, part.high))
    elif part.high - part.low < _MAX_FOR_ALL_PAIRS:
        yield from itertools.combinations(range(part.low, part.high + 1), 2)
    else:
        yield from itertools.islice(itertools.pairwise(range(part.low, part.high + 1)), _MAX_PARTS)


def _try(
    bench: Bench, swap: _Swap, usual: dict[tuple[int, int], tuple[Play, Episode]]
) -> tuple[list[Episode], int] | None:
    """Two episodes that show no effect, and the number of changes. None unless that is sure."""
    # A few steps are enough for most actions. A delayed effect needs whole episodes.
    lengths = [_FIRST_LOOK] + [_WHOLE_EPISODE] * _MAX_EPISODES
    shown: list[Episode] = []
    for number, length in enumerate(lengths):
        if (number, length) not in usual:
            play = Play(FIRST_SEED + number, max_steps=length)
            usual[number, length] = play, bench.play(play)
        (before, episode), count = usual[number, length], swap.num_changes
        after = Play(before.seed, max_steps=length, change=swap)
        changed = bench.play(after)
        if first_response(before, after) is not None or episode.incident or changed.incident:
            return None
        shown = [episode, changed] if swap.num_changes > count else shown
        if swap.num_changes >= ENOUGH_CHANGES and number >= _MIN_EPISODES:
            break
    return (shown, swap.num_changes) if swap.num_changes >= ENOUGH_CHANGES // 4 else None


def first_response(one: Play, other: Play, fields: slice = slice(1, 5)) -> int | None:
    """The first step whose observation, reward or ending differs."""
    pairs = enumerate(zip(one.answers[1:], other.answers[1:], strict=False), 1)
    return next((step for step, (a, b) in pairs if find(0, "", a[fields], b[fields])), None)


def is_repeatable(bench: Bench) -> bool:
    one, other = Play(FIRST_SEED, max_steps=30), Play(FIRST_SEED, max_steps=30)
    bench.play(one), bench.play(other)
    return first_response(one, other) is None
