"""An episode as a table with a row a step."""

from collections.abc import Sequence
from typing import Any

from rllib_tools.analysis import text
from rllib_tools.episodes.episode import Episode, recorded_field
from rllib_tools.episodes.naming import FIELD_OF, Selection
from rllib_tools.episodes.series.flatten import Flat, flatten
from rllib_tools.support import checks
from rllib_tools.support.log import WarnOnce


class Flattener:
    """Flattens recorded episodes, and says once what is left out."""

    def __init__(
        self, keys: Sequence[str] | None = None, exclude: Sequence[str] | None = None
    ) -> None:
        self.selection = Selection(
            checks.strings("keys", keys, "['info/*']") if keys else None,
            checks.strings("exclude", exclude or (), "['obs/*']"),
        )
        self.warn = WarnOnce()

    def require(self, episode: Episode) -> None:
        """Raises if a pattern asks for a field that was not recorded."""
        for pattern in self.selection.keys or ():
            if (field := FIELD_OF.get(pattern.split("/")[0])) is not None:
                recorded_field(episode, field)

    def __call__(self, episode: Episode) -> Flat:
        self.require(episode)
        flat = flatten(episode, self.selection)
        self.warn.each(flat.warnings())
        return flat


def step_columns(flat: Flat, length: int) -> dict[str, list[Any]]:
    """A value for each step from 0 to `length`, None where the key was absent."""
    columns: dict[str, list[Any]] = {}
    for name, series in (*flat.numbers.items(), *flat.texts.items()):
        column = columns.setdefault(name, [None] * (length + 1))
        for step, value in zip(series.steps.tolist(), series.values.tolist(), strict=True):
            column[step] = value
    return columns


def summary_of(episode: Episode) -> dict[str, Any]:
    bulky = ("format", "spaces", "env_config", "agents", *FIELD_OF.values())
    return {name: value for name, value in vars(episode).items() if name not in bulky}


def as_data(episode: Episode, flat: Flat) -> dict[str, Any]:
    agents = episode.agents and {str(agent): own for agent, own in episode.agents.items()}
    steps = {"step": list(range(episode.length + 1)), **step_columns(flat, episode.length)}
    return {**summary_of(episode), "agents": agents, "steps": steps}


def describe(episode: Episode, flat: Flat) -> str:
    lines = [
        f"{name:>18}  {text.cell(v)}" for name, v in summary_of(episode).items() if v is not None
    ]
    if episode.agents:
        names = ("module", "return", "length", "ending")
        rows = [[agent, *map(own.get, names)] for agent, own in episode.agents.items()]
        lines += ["", text.table(("agent", *names), rows)]
    columns = as_data(episode, flat)["steps"]
    return "\n".join([*lines, "", text.table(list(columns), zip(*columns.values(), strict=True))])
