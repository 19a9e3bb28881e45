"""One thread for all talk with a tracker, so that training never waits for it."""

import queue
import threading
import time
from collections.abc import Callable

from rllib_tools.integrations.feed import Item
from rllib_tools.support.log import WarnOnce, describe_failure, logger

MAX_WAITING = 10_000
# At the end, how long to wait for a tracker that takes nothing.
PATIENCE_SECONDS = 120.0


class Worker:
    """A thread that does jobs in order. One that fails is logged, and not tried again."""

    def __init__(self, tracker: str) -> None:
        self._tracker = tracker
        self._jobs: queue.SimpleQueue[tuple[str, Callable[[], object]] | None] = queue.SimpleQueue()
        self._warn = WarnOnce()
        self._num_lost = 0
        self._moved_at = time.monotonic()
        self._thread = threading.Thread(
            target=self._work, name=f"rllib_tools {tracker}", daemon=True
        )
        self._thread.start()

    def submit(self, what: str, job: Callable[[], object], *, may_drop: bool = False) -> None:
        """Adds a job. One that `may_drop` is left out if too many are waiting."""
        if may_drop and self._jobs.qsize() >= MAX_WAITING:
            self._num_lost += 1
            self._warn("behind", f"{self._tracker} is far behind, so it misses some results.")
        else:
            self._jobs.put((what, job))

    def tracking(self, send: Callable[[Item], None]) -> Callable[[Item], None]:
        """Wraps `send`, so that `close` goes on waiting while a long job gets items through."""

        def send_and_note(item: Item) -> None:
            send(item)
            self._moved_at = time.monotonic()

        return send_and_note

    def close(self) -> None:
        """Waits for the jobs for as long as they get on."""
        self._jobs.put(None)
        self._moved_at = time.monotonic()
        self._thread.join(2)
        if self._thread.is_alive():
            logger.info("Waiting for %s to take the rest.", self._tracker)
        while self._thread.is_alive() and time.monotonic() - self._moved_at < PATIENCE_SECONDS:
            self._thread.join(0.1)
        count = self._num_lost + self._jobs.qsize()
        if count:
            logger.warning(
                "%d updates did not reach %s. The run's own files have it all.",
                count,
                self._tracker,
            )

    def _work(self) -> None:
        for what, job in iter(self._jobs.get, None):
            try:
                job()
            except BaseException:  # a cancellation too: nothing may end this thread
                self._num_lost += 1
                self._warn(what, describe_failure(f"Sending {what} to {self._tracker}"))
            else:
                self._moved_at = time.monotonic()
