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
    """One field of an episode's summary, and what each part of the package does with it.

    Attributes:
        kind: Its type, apart from None: `int`, `float`, `bool`, `str` or `dict`.
        optional: It is written only where it differs from its default. A new field must be
            optional, since older files lack it.
        required: A record in which it is null is damaged.
        indexed: The index holds it, so it costs memory and needs no second read of the file.
        internal: `show` and `episodes_frame` leave it out.
        column: Its heading in the page's table of episodes, if it has a column there.
    """

    name: str
    kind: type
    default: object
    optional: bool = False
    required: bool = False
    indexed: bool = False
    internal: bool = False
    column: str | None = None


def summary(default: object = None, **properties: bool | str) -> Any:
    return dataclasses.field(default=default, metadata={"summary": properties})


def summary_fields(record: type) -> tuple[SummaryField, ...]:
    return tuple(
        SummaryField(field.name, _kind(field.type), field.default, **field.metadata["summary"])
        for field in dataclasses.fields(record)
        if "summary" in field.metadata
    )


def _kind(annotation: Any) -> type:
    """Gives `dict` for `dict[str, Any] | None`."""
    if isinstance(annotation, types.UnionType):
        annotation = typing.get_args(annotation)[0]
    kind: type = typing.get_origin(annotation) or annotation
    return kind
