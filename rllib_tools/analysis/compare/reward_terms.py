"""Finds the infos that add up to the reward at every step."""

import re
from collections.abc import Sequence

import numpy as np

from rllib_tools.episodes.series.flatten import Series
from rllib_tools.episodes.series.joined import JoinedEpisodes

MAX_CANDIDATES = 100
# Rewards and their terms are often float32.
_TOLERANCE = 1e-5
# Of two infos that are equal, as MuJoCo's x_velocity and reward_forward are, this one is the term.
_LIKE_A_TERM = re.compile("rew|cost|penalt|bonus|term", re.IGNORECASE)


class RewardTerms:
    """Looks for the infos whose sum is the reward, over all steps of many episodes.

    It holds only the R of a QR factorisation of the steps, which gives the error of any such sum.
    """

    def __init__(self, reward: str, count: int) -> None:
        self._reward = reward
        self._names = [reward]
        self._sums: dict[str, np.ndarray] = {}
        self._count = count
        self._unusable: set[str] = set()
        self._factor = np.zeros((0, 1))

    def add(self, batch: JoinedEpisodes, rows: Sequence[int]) -> None:
        numbers = batch.flat.numbers
        new = [name for name in numbers if name.startswith("info/") and name not in self._names]
        self._names += _likeliest_first(new)[: MAX_CANDIDATES + 1 - len(self._names)]
        table = np.zeros((batch.num_rows, len(self._names)))
        for column, name in enumerate(self._names):
            series = numbers.get(name, Series(np.zeros(0, int), np.zeros(0)))
            if np.abs(series.values).max(initial=0) < 1e100:
                table[series.steps, column] = series.values
            else:
                self._unusable.add(name)
        table[batch.starts[:-1]] = 0  # a reset pays nothing
        by_episode = np.add.reduceat(table, batch.starts[:-1])
        for name, sums in zip(self._names, by_episode.T, strict=True):
            self._sums.setdefault(name, np.zeros(self._count))[list(rows)] = sums
        num_new_columns = table.shape[1] - self._factor.shape[1]
        earlier = np.pad(self._factor, ((0, 0), (0, num_new_columns)))
        self._factor = np.asarray(np.linalg.qr(np.vstack([earlier, table]), "r"))

    def terms(self) -> dict[str, np.ndarray]:
        """What each term paid in each episode. A cost's name gets a minus. Empty if none add up."""
        columns = dict(zip(self._names, self._factor.T, strict=True))
        reward = columns.pop(self._reward)
        allowed = _TOLERANCE * float(np.linalg.norm(reward))
        names = _likeliest_first([name for name in columns if name not in self._unusable])
        usable = {name: columns[name] for name in names if _is_new(columns[name], [reward])}
        basis: list[np.ndarray] = []
        for column in usable.values():
            if _is_new(column, basis):
                basis.append(column)
                if not _is_new(reward, basis):
                    break
        else:
            return {}
        weights = np.linalg.lstsq(np.transpose(basis), reward, rcond=None)[0]
        # The basis may hold a multiple of a term, as a speed is of the reward for progress.
        signed = [(name, sign) for name in usable for sign in (1, -1)]
        found = []
        for part in map(np.multiply, weights, basis):
            if np.linalg.norm(part) > allowed:
                distances = [_distance(sign * usable[name], part) for name, sign in signed]
                # Of those that fit, the first is the likeliest by its name.
                found.append(signed[int(np.maximum(distances, allowed).argmin())])
        if _distance(sum(sign * usable[name] for name, sign in found), reward) >= allowed:
            return {}
        prefixes = {1: "", -1: "-"}
        return {prefixes[sign] + name: sign * self._sums[name] for name, sign in found}


def _distance(one: np.ndarray | int, other: np.ndarray) -> float:
    return float(np.linalg.norm(one - other))


def _likeliest_first(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: _LIKE_A_TERM.search(name) is None)


def _is_new(column: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether no weighted sum of the others gives this column."""
    rest = column
    if others:
        matrix = np.transpose(others)
        rest = column - matrix @ np.linalg.lstsq(matrix, column, rcond=None)[0]
    return bool(np.linalg.norm(rest) > _TOLERANCE * np.linalg.norm(column))
