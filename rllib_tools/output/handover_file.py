"""`handover.json`, which keeps the answer of a handover beside its branches."""

import json
from typing import Any, NamedTuple

from rllib_tools.output.folder import Folder

NAME, FORMAT = "handover.json", 1


class Answer(NamedTuple):
    """`metric` and `player` are None unless the outcomes were judged by one."""

    lines: list[str]
    last_good_step: int | None
    metric: tuple[str, bool] | None  # its text, and whether lower is better
    player: tuple[str, str] | None  # "agent" or "module", and the name


def write_answer(folder: Folder, answer: Answer) -> None:
    folder.write(NAME, json.dumps({"format": FORMAT, **answer._asdict()}, indent=1).encode())


def read_answer(folder: Folder) -> Answer | None:
    """None if there is no such file, as in any other folder and in those up to 0.3.0."""
    if not folder.exists(NAME):
        return None
    try:
        stored: dict[str, Any] = json.loads(folder.read(NAME))
        return Answer(*(stored[name] for name in Answer._fields))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder / NAME} is damaged: {error!r}. Delete it.") from error
