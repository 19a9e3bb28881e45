"""An episode as a table with a row a step."""

from collections.abc import Sequence
from typing import Any

from rllib_tools.analysis import text
from rllib_tools.episodes import incidents
from rllib_tools.episodes.codec.values import Encoder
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
        if episode.error is not None and not incidents.failing_step(episode):
            return  # it has no fields, since the reset raised
        for pattern in self.selection.keys or ():
            if (field := FIELD_OF.get(pattern.split("/")[0])) is not None:
                recorded_field(episode, field)

    def __call__(self, episode: Episode) -> Flat:
        self.require(episode)
        flat = flatten(episode, self.selection)
        if episode.kept_from:
            self.warn(
                "kept from",
                "Some episodes were too long to hold, and have observations and infos only from "
                "their step `kept_from` on.",
            )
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
    bulky = ("format", "spaces", "env_config", "agents", "rng_state", *FIELD_OF.values())
    return {name: value for name, value in vars(episode).items() if name not in bulky}


def as_data(episode: Episode, flat: Flat) -> dict[str, Any]:
    agents = episode.agents and {str(agent): own for agent, own in episode.agents.items()}
    steps = {"step": list(range(episode.length + 1)), **step_columns(flat, episode.length)}
    error = episode.error and {
        name: Encoder().encode(value, name) for name, value in episode.error.items()
    }
    return {**summary_of(episode), "error": error, "agents": agents, "steps": steps}


def describe(episode: Episode, flat: Flat) -> str:
    summary = {**summary_of(episode), "error": None}
    lines = [f"{name:>18}  {text.cell(v)}" for name, v in summary.items() if v is not None]
    if episode.agents:
        names = ("module", "return", "length", "ending")
        rows = [[agent, *map(own.get, names)] for agent, own in episode.agents.items()]
        lines += ["", text.table(("agent", *names), rows)]
    columns = as_data(episode, flat)["steps"]
    kept = list(zip(*columns.values(), strict=True))[episode.kept_from or 0 :]
    return "\n".join([*lines, "", text.table(list(columns), kept), *_describe_incident(episode)])


def _describe_incident(episode: Episode) -> list[str]:
    if episode.incident is None:
        return []
    lines = ["", f"Kept because {text.cell(incidents.headline(episode))}"]
    if episode.kept_from:
        lines.append(
            f"It was too long to hold: its observations and infos start at step {episode.kept_from}"
        )
    error = episode.error or {}
    if "action" in error:
        lines.append(f"The action of that step was {text.cell(error['action'])}.")
    if "traceback" in error:
        lines += ["", *map(text.cell, str(error["traceback"]).splitlines())]
    return lines
