"""Finds the episodes that sub-envs played alike, as those do that ignore their seeds."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from rllib_tools.support.grouping import grouped

# An `Episode`, or its entry in the index.
Summary = TypeVar("Summary", bound=Any)

ADVICE = (
    "If the env is meant to vary, it has a generator of its own, which the seed of reset does not "
    "reach. Call super().reset(seed=seed), and draw from self.np_random."
)
# An env with few starts gives equal episodes by chance too. That is ruled out below this.
_MAX_CHANCE = 0.025


def outcome(episode: Any) -> Hashable:
    """What tells two episodes apart by their summaries. As text, NaN equals NaN."""
    return episode.start_digest, repr(episode.episode_return), episode.length


def repeats(episodes: Sequence[Summary]) -> dict[Summary, Summary]:
    """Maps each episode to the one that another sub-env played in the same turn, if all did so.

    It is empty unless the sub-envs agree more than chance explains. Equal episodes alone are no
    copies: an env with few starts gives those, and how often each comes is part of the score.
    `episodes` are one evaluation's, sorted by index.
    """
    by_env = grouped(episodes, lambda episode: (episode.runner, episode.env_index))
    if len(by_env) < 2:
        return {}
    num_turns = max(map(len, by_env.values()))
    turns = [[own[turn] for own in by_env.values() if turn < len(own)] for turn in range(num_turns)]
    # Where actions are sampled, only the starts are alike.
    if not (_agree(turns, outcome) or _agree(turns, lambda episode: episode.start_digest)):
        return {}
    return {episode: turn[0] for turn in turns for episode in turn[1:]}


def _agree(turns: list[list[Any]], key: Callable[[Any], Hashable]) -> bool:
    """Whether the episodes of each turn have one key, for more turns than chance explains."""
    keys = [list(map(key, turn)) for turn in turns]
    if any(len(set(turn)) > 1 for turn in keys):
        return False
    # The orders of these episodes that keep each turn alike, as a share of all their orders.
    by_size = grouped(keys, len).values()
    alike = sum(_log_num_orders([turn[0] for turn in own]) for own in by_size)
    return alike - _log_num_orders([each for turn in keys for each in turn]) < math.log(_MAX_CHANCE)


def _log_num_orders(items: list[Hashable]) -> float:
    repeated = sum(math.lgamma(count + 1) for count in Counter(items).values())
    return math.lgamma(len(items) + 1) - repeated
