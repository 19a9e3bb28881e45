"""The values that a name stands for in some episodes."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.analysis.query.where.syntax import OF_AGENTS, Name
from rllib_tools.episodes.codec.arrays import MAX_SAFE_INTEGER
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.infos import SUCCESS_KEYS
from rllib_tools.episodes.naming import Selection, matches
from rllib_tools.episodes.reading.entry import ENTRY_FIELDS, Entry, agent_summaries
from rllib_tools.episodes.series.flatten import Series
from rllib_tools.episodes.series.joined import JoinedEpisodes

# The team's reward has the name that an agent's has without the agent.
_TEAM_REWARDS = ("reward/step", "reward/cumulative")


class Values(NamedTuple):
    name: str
    at: np.ndarray  # the steps that have a value if `by_step`, and else the episodes' positions
    values: np.ndarray
    is_text: bool
    by_step: bool = False
    is_assumed: bool = False  # no episode has given any of the values


def selection_for(names: Sequence[Name], entries: Sequence[Entry] = ()) -> Selection | None:
    """The series to build for these names, or None if the index holds all that they need."""
    texts = [name.text for name in names]
    series = [name.text for name in names if name.is_series]
    if "success" in texts:
        is_indexed = bool(entries) and all(entry.success is not None for entry in entries)
        if not is_indexed:  # older files have it only in their infos
            series += [f"info/{key}" for key in SUCCESS_KEYS]
    if not series and all(text in ENTRY_FIELDS or text.startswith(OF_AGENTS) for text in texts):
        return None
    return Selection(tuple(dict.fromkeys(series)))


@dataclass(frozen=True)
class Subjects:
    """Episodes to judge: their entries, their steps, or both."""

    entries: Sequence[Entry] = ()
    batch: JoinedEpisodes | None = None

    def __len__(self) -> int:
        return len(self.entries or self._episodes)

    def read(self, name: Name) -> list[Values]:
        if name.text.startswith(OF_AGENTS):
            fields = self.of_agents()
            keys = _matching(name, list(fields), of_agents=False)
            found = [_by_episode(key, fields[key]) for key in keys]
        elif name.is_series:
            found = self._read_series(name)
        else:
            found = self._read_field(name.text)
        if name.abs_of_values:
            found = _absolute(found)
        if name.statistic is not None:
            found = self._statistics(found, name.statistic)
        return _absolute(found) if name.abs_of_statistic else found

    def success(self) -> list[Values]:
        """Each episode's success. One whose infos say nothing of it has failed."""
        rows: Sequence[Entry | Episode] = self._episodes or self.entries
        known = {
            position: row.success or 0
            for position, row in enumerate(rows)
            if row.success is not None or getattr(row, "infos", None) is not None
        }
        known |= self._team_success()
        if not known:
            return []
        is_assumed = all(row.success is None for row in rows)
        return [_by_episode("success", known)._replace(is_assumed=is_assumed)]

    def of_agents(self) -> dict[str, dict[int, object]]:
        if self.entries:
            summaries = [entry.agents for entry in self.entries]
        else:
            summaries = [agent_summaries(episode.agents or {}) for episode in self._episodes]
        fields: dict[str, dict[int, object]] = {}
        for position, agents in enumerate(summaries):
            for agent in agents or ():
                fields.setdefault(f"return/{agent.name}", {})[position] = agent.episode_return
                fields.setdefault(f"ending/{agent.name}", {})[position] = str(agent.ending)
        return fields

    @property
    def _episodes(self) -> Sequence[Episode]:
        return self.batch.episodes if self.batch else ()

    def _team_success(self) -> dict[int, float]:
        """Unlike its record, an entry counts the agents that report only in other episodes."""
        return {at: each.success for at, each in enumerate(self.entries) if each.agent_success}

    def _read_field(self, field: str) -> list[Values]:
        rows: Sequence[Entry | Episode] = self._episodes or self.entries
        if field == "episode_return" and self.entries:
            rows = self.entries  # with --agent or --module, these have that side's return
        values = (getattr(row, field) for row in rows)
        known = {position: value for position, value in enumerate(values) if value is not None}
        if field == "success":
            known |= self._team_success()
        return [_by_episode(field, known)] if known else []

    def _read_series(self, name: Name) -> list[Values]:
        assert self.batch is not None
        flat = self.batch.flat
        of_agents = self._episodes[0].agents is not None and name.text not in _TEAM_REWARDS
        found = []
        for key in _matching(name, list({**flat.numbers, **flat.texts}), of_agents):
            if key in flat.numbers:
                found.append(Values(key, *self._numbers(key), is_text=False, by_step=True))
            if key in flat.texts:
                found.append(Values(key, *flat.texts[key], is_text=True, by_step=True))
        return found

    def _numbers(self, key: str) -> Series:
        """A series as floats, or as Python's numbers where floats may have rounded it."""
        assert self.batch is not None
        series = self.batch.flat.numbers[key]
        sizes = np.abs(series.values)
        if not (np.isfinite(sizes) & (sizes >= MAX_SAFE_INTEGER)).any():
            return series
        steps, values = self.batch.exact.numbers[key]
        exact = [each.item() if isinstance(each, np.generic) else each for each in values]
        return Series(steps, np.array(exact, dtype=object))

    def _statistics(self, found: list[Values], statistic: str) -> list[Values]:
        assert self.batch is not None
        results = []
        for each in found:
            if not each.is_text or statistic in ("first", "last"):
                split = self.batch.split(Series(each.at, each.values))
                values = split.statistic(statistic)
                if values.dtype == object and statistic in ("min", "max"):
                    # Among Python's numbers, these would pass over a NaN.
                    is_nan = split._replace(values=each.values != each.values).statistic("max")
                    values[is_nan] = np.nan
                results.append(Values(each.name, split.owners, values, each.is_text))
        return results


def _matching(name: Name, keys: list[str], of_agents: bool) -> list[str]:
    """The keys that a name spells out, or if there are none, those that it matches as a glob."""
    literal = glob.escape(name.text)
    found = [key for key in keys if matches(literal, key, of_agents)]
    if found or literal == name.text:
        return found
    pattern = literal.replace("[*]", "*") if name.is_quoted else name.text
    return [key for key in keys if matches(pattern, key, of_agents)]


def _absolute(found: list[Values]) -> list[Values]:
    return [each._replace(values=np.abs(each.values)) for each in found if not each.is_text]


def _by_episode(name: str, known: dict[int, Any]) -> Values:
    # As objects, so that a seed past 2**53 stays exact.
    values = np.array(list(known.values()), dtype=object)
    return Values(name, np.array(list(known)), values, isinstance(values[0], str))
