"""The columns of the table of summary fields, whose rows stand in the body of `Episode`.

The codec, the index, `--where` and the page's table of episodes all read that table. So a new
field takes one line there, and the code that gives it its value.
"""

import dataclasses
import types
import typing
from typing import Any


@dataclasses.dataclass(frozen=True)
class SummaryField:
    """One field of an episode's summary, and what each part of the package does with it."""

    name: str
    kind: type  # apart from None: `int`, `float`, `bool`, `str` or `dict`
    default: object
    # It is written only where it differs from its default. A new field must be optional, since
    # older files lack it.
    optional: bool = False
    required: bool = False  # a record in which it is null is damaged
    indexed: bool = False  # the index holds it, which costs memory and saves a second read
    internal: bool = False  # `show` and `episodes_frame` leave it out
    column: str | None = None  # its heading, if the page's table of episodes has it


def summary(default: object = None, **properties: bool | str) -> Any:
    return dataclasses.field(default=default, metadata={"summary": properties})


def summary_fields(record: type) -> tuple[SummaryField, ...]:
    found = []
    for field in dataclasses.fields(record):
        if "summary" in field.metadata:
            kind: Any = field.type  # `dict[str, Any] | None` is to give `dict`
            if isinstance(kind, types.UnionType):
                kind = typing.get_args(kind)[0]
            kind = typing.get_origin(kind) or kind
            found.append(SummaryField(field.name, kind, field.default, **field.metadata["summary"]))
    return tuple(found)
