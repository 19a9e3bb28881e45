"""A bounded sample of a run's evaluation episodes, with their steps."""

import dataclasses
import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.where.search import spread
from rllib_tools.episodes.codec.record import SUMMARY, WHOLE
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.stacking import as_float
from rllib_tools.support.grouping import grouped

DEFAULT_MODULE = "default_policy"
MAX_EPISODES = 32
MAX_AGENTS = 8
# Of all episodes in the sample, as they are stored, and as their observations are in memory.
MAX_STORED_BYTES = 2**24
MAX_NUMBERS = 2**25


@dataclass(frozen=True)
class Leaf:
    """The values of one array or number within the observations or the actions.

    Attributes:
        values: A row for each step, and a column for each dimension.
        space: As the record describes it.
    """

    name: str
    values: np.ndarray
    shape: tuple[int, ...]
    space: dict[str, Any]

    @property
    def is_box(self) -> bool:
        return bool(self.space["type"] == "Box")

    @property
    def is_image(self) -> bool:
        """Whether it has a height, a width and channels."""
        return len(self.shape) >= 3

    def series(self, column: int) -> str:
        """The name of one dimension, as `show` and the viewer have it."""
        if not self.shape:
            return self.name
        return "/".join([self.name, *map(str, np.unravel_index(column, self.shape))])

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest value that the space allows in each dimension."""
        space = self.space
        low: Any = -math.inf
        high: Any = math.inf
        if self.is_box:
            low, high = space["low"], space["high"]
        elif space["type"] == "MultiBinary":
            low, high = 0, 1
        elif space["type"] in ("Discrete", "MultiDiscrete"):
            low = np.ravel(space.get("start", 0))
            high = low + np.ravel(space.get("n") or space["nvec"]) - 1
        size = self.values.shape[1]
        return np.resize(np.array(low, float), size), np.resize(np.array(high, float), size)


@dataclass(frozen=True)
class Trajectory:
    """One agent's steps in one episode.

    Attributes:
        agent: Its part in the names of series, with a slash before it. Empty for a single agent.
        steps: The episode, or the agent's view of it.
    """

    entry: Entry
    module: str
    agent: str
    steps: Episode

    @functools.cached_property
    def observations(self) -> dict[str, Leaf]:
        """By name. Empty if they were not recorded, or were too large to read."""
        return self._leaves("obs", self.steps.observations, "observation")

    @functools.cached_property
    def actions(self) -> dict[str, Leaf]:
        """By name. Empty if they were not recorded."""
        return self._leaves("action", self.steps.actions, "action")

    @functools.cached_property
    def rewards(self) -> np.ndarray:
        """Empty if they were not recorded."""
        if self.steps.rewards is None:
            return np.zeros(0)
        return np.array([as_float(reward) for reward in self.steps.rewards])

    def _leaves(self, group: str, steps: Any, kind: str) -> dict[str, Leaf]:
        space = (self.steps.spaces or {}).get(kind)
        if steps is None or not space:
            return {}
        if isinstance(steps, list):  # an agent that has left may lack its last observation
            steps = [each for each in steps if each is not None]
        root = group + self.agent
        leaves = list(_leaves(root, steps, space))
        # A scalar that is the whole field is named obs/0.
        if leaves and leaves[0].name == root and not leaves[0].shape:
            return {root: dataclasses.replace(leaves[0], shape=(1,))}
        return {leaf.name: leaf for leaf in leaves}


def _leaves(name: str, steps: Any, space: dict[str, Any]) -> Iterator[Leaf]:
    """Goes down a space and its values together. What does not have its form is passed over."""
    if "spaces" in space:
        parts = space["spaces"]
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            own = [_items(step)[str(key)] for step in steps if str(key) in _items(step)]
            yield from _leaves(f"{name}/{segment(key)}", own, part)
        return
    try:
        values = np.asarray(steps)
    except ValueError:  # their shapes differ
        return
    if values.dtype.kind in "biuf" and values.size:
        yield Leaf(name, values.reshape(len(values), -1), values.shape[1:], space)


def _items(step: object) -> dict[str, Any]:
    if isinstance(step, dict):
        return {str(key): value for key, value in step.items()}
    if isinstance(step, tuple | list | np.ndarray):
        return {str(key): value for key, value in enumerate(step)}
    return {}


def read_sample(episodes: Episodes, entries: Sequence[Entry]) -> list[Trajectory]:
    """Reads these episodes, as far as there is room."""
    found: list[Trajectory] = []
    stored = numbers = 0
    for entry in entries:
        if stored + entry.size > MAX_STORED_BYTES:
            continue
        summary = next(episodes.load([entry], parts=SUMMARY), None)
        if summary is None:
            continue
        stored += entry.size
        size = (entry.length + 1) * _size_of((summary.spaces or {}).get("observation"))
        parts = WHOLE._replace(wide=())
        if numbers + size <= MAX_NUMBERS:
            numbers += size
            parts = WHOLE._replace(wide=("observations", "actions"))
        for episode in episodes.load([entry], parts=parts):
            found += _trajectories(entry, episode)
    return found


def candidates(entries: Sequence[Entry]) -> list[Entry]:
    """The latest, the longest and the earlier episodes in turn, in case the room runs out."""
    latest = [entry for entry in entries if entry.iteration == entries[-1].iteration]
    longest = heapq.nlargest(8, reversed(entries), key=lambda entry: entry.length)
    kinds = (spread(latest, 16)[::2], spread(latest, 16)[1::2], longest, spread(entries, 8))
    in_turn = itertools.chain(*itertools.zip_longest(*kinds))
    return list(dict.fromkeys(entry for entry in in_turn if entry is not None))[:MAX_EPISODES]


def _size_of(space: Any) -> int:
    """How many numbers one value of a space has. It also takes the spaces of several agents."""
    if isinstance(space, list):
        return sum(map(_size_of, space))
    if not isinstance(space, dict):
        return 0
    if isinstance(space.get("type"), str) and "spaces" not in space:
        return math.prod(space.get("shape", ()))
    return sum(map(_size_of, space.values()))


def _trajectories(entry: Entry, episode: Episode) -> Iterator[Trajectory]:
    if episode.agents is None:
        yield Trajectory(entry, DEFAULT_MODULE, "", episode)
        return
    if episode.actions is None:  # they tell an agent's steps
        return
    agents = episode.agents
    playing = [
        agent for agent, own in agents.items() if own["module"] is not None and own["length"]
    ]
    for module, own_agents in grouped(playing, lambda agent: agents[agent]["module"]).items():
        for agent in own_agents[:MAX_AGENTS]:
            yield Trajectory(entry, module, f"/{segment(agent)}", episode.agent(agent))


def by_leaf(
    trajectories: Sequence[Trajectory], field: str = "observations"
) -> list[list[tuple[Trajectory, Leaf]]]:
    """Groups the arrays of a field by name and shape, each with its trajectory."""
    pairs = ((each, leaf) for each in trajectories for leaf in getattr(each, field).values())
    return list(grouped(pairs, lambda pair: (pair[1].name, pair[1].shape)).values())
