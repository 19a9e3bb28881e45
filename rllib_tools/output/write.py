"""One thing that a run stores, and the count of its faults."""

from collections.abc import Callable
from dataclasses import dataclass

# A long write calls this as it gets on, so that it is not taken for one that hangs.
Heartbeat = Callable[[], None]


@dataclass(eq=False)
class Tally:
    """Counts the faults of one kind of write."""

    errors: int = 0  # writes that have failed, each counted once
    lost: int = 0  # the `units` of those that were given up


class Write:
    """One thing to be stored. `perform` may be called again after it has failed."""

    size = 0  # the bytes that it holds while it waits. One with none is never dropped for room
    key: object = None  # it takes the place of a waiting write with the same key
    units = 1  # what its loss adds to the tally

    def __init__(self, what: str, tally: Tally) -> None:
        self.what = what  # names it in a message
        self.tally = tally

    def prepare(self) -> None:
        """Gets ready for an attempt. It runs in the training thread, and must not touch storage."""

    def perform(self, progress: Heartbeat) -> None:
        """Stores it, in the writer's thread. A long write calls `progress` as it gets on."""
        raise NotImplementedError

    def release(self, *, lost: bool) -> None:
        """Frees what it holds, once it is written, replaced or lost."""


class Call(Write):
    def __init__(self, act: Callable[[], object], what: str, tally: Tally, size: int = 0) -> None:
        super().__init__(what, tally)
        self.size = size
        self._act = act

    def perform(self, progress: Heartbeat) -> None:
        self._act()
