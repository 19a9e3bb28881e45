"""Finds how two evaluations differ, apart from their weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rllib_tools.analysis.difference import find
from rllib_tools.episodes.episode import Episode
from rllib_tools.support.checks import listing


@dataclass(frozen=True)
class SetupDifference:
    kind: str
    text: str


def starts_differ(one: Episode, other: Episode) -> bool:
    if one.observations is None or other.observations is None:
        return False
    return find(0, "obs", one.observations[0], other.observations[0]) is not None


def setup_differences(
    a: Sequence[Episode], b: Sequence[Episode], num_other_starts: int
) -> Iterator[SetupDifference]:
    """Takes each side's summaries, and how many shared seeds gave another first observation."""

    def differing(read: Callable[[Episode], object]) -> str | None:
        """Says what each side has, if both have a value and they are not the same."""
        one, other = (sorted({str(v) for v in map(read, side) if v is not None}) for side in (a, b))
        differ = one and other and one != other
        return f"A has {listing(one, 3)}, and B has {listing(other, 3)}" if differ else None

    if found := differing(lambda episode: episode.env_id):
        yield SetupDifference("env", f"The envs differ: {found}.")
    elif found := differing(lambda episode: episode.env_digest):
        yield SetupDifference("env_digest", f"The envs' configs differ, by env_digest: {found}.")
    if found := differing(lambda episode: {True: "it on", False: "it off"}.get(episode.explore)):  # type: ignore[arg-type]
        yield SetupDifference("explore", f"Exploration differs: {found}.")

    one, other = ({e.seed: e for e in side if e.seed is not None} for side in (a, b))
    shared = one.keys() & other.keys()
    # In a group, each run plays each seed.
    is_group = any(len({episode.evaluation_id for episode in side}) > 1 for side in (a, b))
    if one.keys() != other.keys() if is_group else len(shared) < max(len(a), len(b)):
        text = f"The starts differ: of {len(a)} and {len(b)} episodes, {len(shared)} share a seed."
        yield SetupDifference("seeds", text)
    if num_other_starts:
        text = f"The starts differ: {num_other_starts} seeds gave another first observation."
        yield SetupDifference("starts", text)
    if num_reseated := sum(_seats_differ(one[seed], other[seed]) for seed in shared):
        text = f"The seats differ: with {num_reseated} seeds, other modules played the agents."
        yield SetupDifference("seats", text)
    for name, side in (("A", a), ("B", b)):
        evaluations = {episode.evaluation_id: episode for episode in side}.values()
        absent = max(0, sum(each.num_written or 0 for each in evaluations) - len(side))
        absent += sum(each.num_missing or 0 for each in evaluations)
        if absent:
            text = f"{name} lacks {absent} of its episodes, which were not played, or are not here."
            yield SetupDifference("missing", text)


def _seats_differ(one: Episode, other: Episode) -> bool:
    ours, theirs = one.agents or {}, other.agents or {}
    return any(ours[agent]["module"] != theirs[agent]["module"] for agent in ours.keys() & theirs)
