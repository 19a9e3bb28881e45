"""The values that a name stands for in some episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rllib_tools.analysis.query.where.syntax import Name
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import Selection, matches
from rllib_tools.episodes.reading.entry import ENTRY_FIELDS, Entry, agent_summaries
from rllib_tools.episodes.series.joined import JoinedEpisodes


class Values(NamedTuple):
    """What one field or series holds.

    Attributes:
        at: The steps of the batch that have a value, or the positions of the episodes that do.
    """

    name: str
    at: np.ndarray
    values: np.ndarray
    is_text: bool
    by_step: bool = False


def selection_for(names: Sequence[Name]) -> Selection | None:
    """The series to build, or None if entries hold all that these names need."""
    if all(name.text in ENTRY_FIELDS or name.text.startswith("return/") for name in names):
        return None
    return Selection(tuple(dict.fromkeys(name.text for name in names if name.is_series)))


@dataclass(frozen=True)
class Subjects:
    """Episodes to judge. Each of the two may be left out if the other has all that is needed."""

    entries: Sequence[Entry] = ()
    batch: JoinedEpisodes | None = None

    def __len__(self) -> int:
        return len(self.entries or self._episodes)

    def read(self, name: Name) -> list[Values]:
        """One item for each field or series that the name matches."""
        if name.text.startswith("return/"):
            returns = self.agent_returns()
            return [_by_episode(k, own) for k, own in returns.items() if matches(name.text, k)]
        if not name.is_series:
            rows = self.entries if self.entries and name.text in ENTRY_FIELDS else self._episodes
            values = (getattr(row, name.text) for row in rows)
            known = {position: value for position, value in enumerate(values) if value is not None}
            return [_by_episode(name.text, known)] if known else []
        assert self.batch is not None
        flat, found = self.batch.flat, []
        # The team's reward has the name that an agent's has without the agent.
        of_agents = self._episodes[0].agents is not None and name.text not in _TEAM_REWARDS
        for every, is_text in ((flat.numbers, False), (flat.texts, True)):
            for key, series in every.items():
                if not matches(name.text, key, of_agents):
                    continue
                if name.statistic is None:
                    found.append(Values(key, *series, is_text, by_step=True))
                elif not is_text or name.statistic in ("first", "last"):
                    split = self.batch.split(series)
                    found.append(
                        Values(key, split.owners, split.statistic(name.statistic), is_text)
                    )
        return found

    def agent_returns(self) -> dict[str, dict[int, object]]:
        summaries = [entry.agents for entry in self.entries] or [
            agent_summaries(episode.agents or {}) for episode in self._episodes
        ]
        returns: dict[str, dict[int, object]] = {}
        for position, agents in enumerate(summaries):
            for agent in agents or ():
                returns.setdefault(f"return/{agent.name}", {})[position] = agent.episode_return
        return returns

    @property
    def _episodes(self) -> Sequence[Episode]:
        return self.batch.episodes if self.batch else ()


_TEAM_REWARDS = ("reward/step", "reward/cumulative")


def _by_episode(name: str, known: dict[int, object]) -> Values:
    # As objects, so that a seed past 2**53 stays exact.
    values = np.array(list(known.values()), dtype=object)
    return Values(name, np.array(list(known)), values, isinstance(values[0], str))
