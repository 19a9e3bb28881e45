"""Says how far a loop has come, once it has taken long enough to make a user wonder."""

import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")

QUIET_SECONDS = 1.5


class Track(Protocol):
    def __call__(self, items: Sequence[T], doing: str) -> Iterable[T]: ...


def untracked(items: Sequence[T], doing: str) -> Iterable[T]:
    return items


class Progress:
    """One for all loops of a piece of work. A terminal gets one line that changes, a log many."""

    def __init__(self) -> None:
        self._due = time.monotonic() + QUIET_SECONDS

    def silence(self) -> None:
        self._due = math.inf

    def __call__(self, items: Sequence[T], doing: str) -> Iterator[T]:
        in_place, shown = sys.stderr.isatty(), ""
        try:
            for done, item in enumerate(items):
                if (now := time.monotonic()) >= self._due and len(items) > 1:
                    self._due = now + (0.2 if in_place else 10)
                    shown = f"{doing}: {done:,} of {len(items):,}"
                    print(shown, end="\r" if in_place else "\n", file=sys.stderr, flush=True)
                yield item
        finally:
            if in_place and shown:
                print(" " * len(shown), end="\r", file=sys.stderr, flush=True)
