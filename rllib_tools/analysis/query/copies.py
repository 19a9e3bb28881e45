"""Counts the copies of an episode once. An env that ignores its seeds plays such copies."""

import functools
from collections.abc import Iterable, Sequence

from rllib_tools.analysis.difference import parting
from rllib_tools.analysis.query.loading import Loader
from rllib_tools.analysis.text import episodes_that
from rllib_tools.episodes import copies
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.grouping import grouped

# Infos are left out, since they often hold a clock.
COMPARED = Parts(("observations", "actions", "rewards"), ("observations", "actions"))
# Fewer episodes than this are often all alike by chance.
_MIN_ALIKE = 5


class Copies:
    """The copies within each evaluation under a path, found when they are first asked for."""

    def __init__(self, stored: Sequence[Entry], loader: Loader) -> None:
        self._stored = stored
        self._loader = loader
        self._originals: dict[str | None, dict[Entry, Entry]] = {None: {}}

    def distinct(self, entries: Iterable[Entry]) -> list[Entry]:
        firsts: dict[Entry, Entry] = {}
        for entry in entries:
            firsts.setdefault(self._originals_in(entry.evaluation_id).get(entry, entry), entry)
        return list(firsts.values())

    @functools.cached_property
    def _by_evaluation(self) -> dict[str | None, list[Entry]]:
        return grouped(self._stored, lambda entry: entry.evaluation_id)

    def _originals_in(self, evaluation_id: str | None) -> dict[Entry, Entry]:
        if evaluation_id not in self._originals:
            entries = self._by_evaluation[evaluation_id]
            if self._are_one_episode(entries):
                self._originals[evaluation_id] = dict.fromkeys(entries, entries[0])
            else:
                self._originals[evaluation_id] = copies.repeats(entries)
        return self._originals[evaluation_id]

    def _are_one_episode(self, entries: list[Entry]) -> bool:
        """Equal summaries are not enough: a solved CartPole scores 500 from every start."""
        if len(entries) < _MIN_ALIKE:
            return False
        first_outcome = copies.outcome(entries[0])
        if any(copies.outcome(entry) != first_outcome for entry in entries):
            return False
        loaded = (episode for _, episode in self._loader.load(entries, None, COMPARED))
        first = next(loaded, None)
        if first is None or (first.observations is None and first.start_digest is None):
            return False
        return all(parting(first, other) is None for other in loaded)


def without_copies(evaluations: Sequence[tuple[Copies, list[Entry]]]) -> list[list[Entry]]:
    """The distinct entries of each of several evaluations that are set beside each other.

    If one of them varies, the env does heed its seeds. A policy that still plays one episode on
    all of them, as by failing at once, has then done so that many times.
    """
    distinct = [finder.distinct(entries) for finder, entries in evaluations]
    if all(len(own) < 2 for own in distinct):
        return distinct
    pairs = zip(distinct, evaluations, strict=True)
    return [own if len(own) > 1 else entries for own, (_, entries) in pairs]


def describe_copies(num_copies: int) -> list[str]:
    if not num_copies:
        return []
    are = episodes_that(num_copies, "is a copy of another", "are copies of others")
    return [f"{are}, which count{'s' * (num_copies == 1)} once. {copies.ADVICE}"]
