"""Finds evaluations in which the envs repeat each other, as those do that ignore their seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable

from rllib_tools.episodes.episode import Episode

ADVICE = (
    "Likely the env has a generator of its own, which the seed of reset does not reach. Call "
    "super().reset(seed=seed), and draw from self.np_random."
)
# An env with few starts gives equal episodes by chance too. That is ruled out below this.
_MAX_CHANCE = 1e-4


def outcome(episode: Episode) -> Hashable:
    """What tells two episodes apart by their summaries. As text, NaN equals NaN."""
    return repr(episode.episode_return), episode.length


def num_envs_alike(
    episodes: Iterable[Episode], key: Callable[[Episode], Hashable] = outcome
) -> int:
    """How many envs played the same episodes in the same order, or 0 if chance may explain that.

    Args:
        episodes: Those of one evaluation, by index.
        key: Equal for episodes that count as the same.
    """
    by_env: dict[object, list[Hashable]] = defaultdict(list)
    for episode in episodes:
        by_env[episode.runner, episode.env_index].append(key(episode))
    counts = Counter(each for own in by_env.values() for each in own)
    shares = [count / counts.total() for count in counts.values()]
    chance = 1.0
    for turn in range(max(map(len, by_env.values()), default=0)):
        played = [own[turn] for own in by_env.values() if turn < len(own)]
        if len(played) < 2 or len(set(played)) > 1:
            break
        chance *= sum(share ** len(played) for share in shares)
        if chance < _MAX_CHANCE:
            return len(by_env)
    return 0
