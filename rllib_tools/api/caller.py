"""Says whether a function of this package was called by a command, or by a user's own program."""

import contextlib
import contextvars
from collections.abc import Iterator

_COMMAND: contextvars.ContextVar[str | None] = contextvars.ContextVar("command", default=None)


def typed_command() -> str | None:
    """The command that is running, as the user typed it. None in a user's program."""
    return _COMMAND.get()


@contextlib.contextmanager
def running(command: str) -> Iterator[None]:
    """Marks all calls within as those of this command."""
    token = _COMMAND.set(command)
    try:
        yield
    finally:
        _COMMAND.reset(token)
