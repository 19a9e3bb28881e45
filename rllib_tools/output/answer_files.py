"""The files that keep a command's answer beside the episodes that it played."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from rllib_tools.output.folder import Folder

FORMAT = 1


class Answer(NamedTuple):
    """Of `handover`. `metric` and `player` are None unless the outcomes were judged by one."""

    lines: list[str]
    last_good_step: int | None
    metric: tuple[str, bool] | None  # its text, and whether lower is better
    player: tuple[str, str] | None  # "agent" or "module", and the name


class Experiments(NamedTuple):
    """What experiments on an env measured, and the names of the checks that judge it."""

    env: str
    checks: Sequence[str]
    measurements: list[dict[str, Any]]


_NAMES = {Answer: "handover.json", Experiments: "experiments.json"}
_Kind = TypeVar("_Kind", Answer, Experiments)


def write_answer(folder: Folder, answer: Answer | Experiments) -> None:
    text = json.dumps({"format": FORMAT, **answer._asdict()}, indent=1)
    folder.write(_NAMES[type(answer)], text.encode())


def read_answer(folder: Folder, kind: type[_Kind]) -> _Kind | None:
    """None if there is no such file, as in any other folder and in those up to 0.3.0."""
    name = _NAMES[kind]
    if not folder.exists(name):
        return None
    try:
        stored: dict[str, Any] = json.loads(folder.read(name))
        if stored["format"] != FORMAT:
            raise ValueError(f"its format {stored['format']!r} needs a later rllib_tools")
        return kind(*(stored[field] for field in kind._fields))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"Cannot read {folder / name}: {error!r}. Move it away.") from error
