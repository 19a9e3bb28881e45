"""Says how far a loop has come, once it has taken long enough to make a user wonder."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")

QUIET_SECONDS = 1.5
_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 10


class Track(Protocol):
    """Wraps the items of a loop, and may show how many of them are done."""

    def __call__(self, items: Sequence[T], doing: str) -> Iterable[T]: ...


def untracked(items: Sequence[T], doing: str) -> Iterable[T]:
    """A `Track` that shows nothing."""
    return items


class ProgressLine:
    """A line on stderr such as "Reading files: 3 of 40", shared by the loops of a piece of work.

    A terminal gets one line that changes, and a log gets a new line now and then.
    """

    def __init__(self) -> None:
        self._due = time.monotonic() + QUIET_SECONDS

    def silence(self) -> None:
        """Shows nothing from now on."""
        self._due = math.inf

    def __call__(self, items: Sequence[T], doing: str) -> Iterator[T]:
        with self.counting(doing, len(items)) as count:
            for done, item in enumerate(items):
                count(done)
                yield item

    @contextlib.contextmanager
    def counting(self, doing: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes how many are done, for work that is not a loop of ours."""
        is_terminal = sys.stderr.isatty()
        shown = ""

        def count(done: int) -> None:
            nonlocal shown
            now = time.monotonic()
            if now < self._due or total < 2:
                return
            shown = f"{doing}: {done:,} of {total:,}"
            if is_terminal:
                self._due = now + _SECONDS_BETWEEN_REDRAWS
                print(shown, end="\r", file=sys.stderr, flush=True)
            else:
                self._due = now + _SECONDS_BETWEEN_LOG_LINES
                print(shown, file=sys.stderr, flush=True)

        try:
            yield count
        finally:
            if is_terminal and shown:
                print(" " * len(shown), end="\r", file=sys.stderr, flush=True)
