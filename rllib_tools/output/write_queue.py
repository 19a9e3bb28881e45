"""The one way in which a run writes: a bounded queue with one background writer.

Training waits for as long as the writer gets on, so files are there when `train()` returns. Once
storage has hung, training does not wait again until it has recovered.
"""

import atexit
import errno
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from rllib_tools.episodes.snapshot import Opaque
from rllib_tools.output.write import Tally, Write
from rllib_tools.support.log import logger

MAX_WAITING_BYTES = 256 * 2**20
MAX_WAITING_WRITES = 10_000
# Seconds without progress after which we stop waiting: while all is well, while writes fail, and
# at the end of the run. The end also has a limit in all.
PATIENCE = 5.0
SHORT_PATIENCE = 0.5
CLOSING_PATIENCE = 10.0
CLOSING_LIMIT = 120.0

# These come from what is written, or from a bug, so another try would end the same way. Storage
# libraries raise errors of their own, so we cannot list those that pass.
_LASTING = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError)
_LASTING_ERRNOS = (errno.ENAMETOOLONG, errno.EILSEQ)


@dataclass(eq=False)
class _Entry:
    write: Write
    number: int
    has_failed: bool = False
    failed_slowly: bool = False  # its latest try took long to fail, so training must not wait
    given_up: bool = False  # it was counted as lost while the writer was still at it


class WriteQueue:
    """Performs writes in order on one thread, and keeps those that fail for another try."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._ready: deque[_Entry] = deque()
        self._failed: deque[_Entry] = deque()
        self._running: _Entry | None = None
        self._has_thread = False
        self._num_submitted = 0
        self._patience = PATIENCE
        self._progress_at = 0.0
        self._was_slow = self._is_closing = False

    def submit(self, write: Write) -> None:
        """Adds a write, in place of any waiting one with the same key."""
        with self._changed:
            for entry in self._with_key(write.key):
                self._remove(entry)
                _release(entry.write, lost=False)
            self._num_submitted += 1
            self._prepare(_Entry(write, self._num_submitted))

    def retry(self) -> None:
        with self._changed:
            entries, self._failed = self._failed, deque()
            for entry in entries:
                self._prepare(entry)

    def flush(self) -> None:
        """Waits until each write has been tried, unless storage hangs."""
        with self._changed:
            if not self._wait(self._patience):
                if self._patience == PATIENCE:
                    logger.warning(
                        "Storage has not answered for %g s. Training goes on, and what it writes "
                        "waits until storage is back.",
                        PATIENCE,
                    )
                self._patience = 0
            self._make_room()

    def close(self) -> None:
        """Gives all that waits a last try, and reports what is lost."""
        self._is_closing = True
        self.retry()
        with self._changed:
            still_hangs = self._running is not None and self._running.given_up
            patience = 0 if still_hangs else CLOSING_PATIENCE
            self._wait(patience, deadline=time.monotonic() + CLOSING_LIMIT)
            self._is_closing = False
            for entry in self._waiting():
                self._remove(entry)
                self._lose(entry, "the run has ended")
            if self._running is not None and not self._running.given_up:
                self._running.given_up = True
                self._count_lost(self._running.write, "storage did not answer before the run ended")
            self._changed.notify_all()

    def num_pending(self, tally: Tally) -> int:
        with self._changed:
            entries = [*self._waiting(), self._running]
            return len([each for each in entries if each is not None and each.write.tally is tally])

    def _waiting(self) -> list[_Entry]:
        return sorted([*self._failed, *self._ready], key=lambda entry: entry.number)

    def _with_key(self, key: object) -> list[_Entry]:
        return [] if key is None else [each for each in self._waiting() if each.write.key is key]

    def _remove(self, entry: _Entry) -> None:
        queue = self._ready if entry in self._ready else self._failed
        queue.remove(entry)

    def _prepare(self, entry: _Entry) -> None:
        failure = _attempt(entry.write.prepare)
        if failure is None:
            self._ready.append(entry)
        else:
            self._fail(entry, failure)
        if not self._has_thread:
            self._has_thread = True
            threading.Thread(target=self._work, name="rllib_tools writer", daemon=True).start()
            atexit.register(self.close)
        self._changed.notify_all()

    def _wait(self, patience: float, deadline: float = float("inf")) -> bool:
        """Returns whether the writer came to rest in time."""
        started = time.monotonic()
        while self._ready or self._running is not None:
            last_moved = max(started, self._progress_at)
            left = min(last_moved + patience, deadline) - time.monotonic()
            if left <= 0:
                return False
            self._changed.wait(left)
        return True

    def _make_room(self) -> None:
        droppable = deque(entry for entry in self._waiting() if entry.write.size)
        size = sum(entry.write.size for entry in droppable)
        while size > MAX_WAITING_BYTES or len(droppable) > MAX_WAITING_WRITES:
            oldest = droppable.popleft()
            self._remove(oldest)
            size -= oldest.write.size
            self._lose(oldest, "too much waits to be written")

    def _work(self) -> None:
        """Performs the writes. It lives while any waits, since no thread can be started at exit."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ready or not self._failed)
                if not self._ready:
                    self._has_thread = False
                    atexit.unregister(self.close)
                    return
                entry = self._running = self._ready.popleft()
            self._perform(entry)

    def _perform(self, entry: _Entry) -> None:
        since = time.monotonic()

        def progress() -> None:
            nonlocal since
            if time.monotonic() - since > PATIENCE:
                self._was_slow = True
            since = self._progress_at = time.monotonic()

        failure = _attempt(lambda: entry.write.perform(progress))
        with self._changed:
            self._running = None
            if failure is None:
                progress()
                _release(entry.write, lost=False)
                if entry.has_failed or entry.given_up:
                    _log(logging.INFO, f"Wrote {entry.write.what} after all.")
            else:
                entry.failed_slowly = time.monotonic() - since > SHORT_PATIENCE
                if entry.has_failed and not self._is_closing:
                    self._put_off_retries()
                self._fail(entry, failure)
            if not self._ready:
                self._reset_patience()
            self._changed.notify_all()

    def _put_off_retries(self) -> None:
        """One failed retry is enough for an iteration. It goes last, so that it blocks no other."""
        self._failed.extend(entry for entry in self._ready if entry.has_failed)
        self._ready = deque(entry for entry in self._ready if not entry.has_failed)

    def _reset_patience(self) -> None:
        if any(entry.failed_slowly for entry in self._failed):
            self._patience = 0
        elif self._failed or self._was_slow:
            self._patience = SHORT_PATIENCE
        else:
            self._patience = PATIENCE
        self._was_slow = False

    def _fail(self, entry: _Entry, error: BaseException) -> None:
        write = entry.write
        lasts = _is_lasting(error)
        if not entry.has_failed:
            entry.has_failed = True
            write.tally.errors += 1
            message = f"Cannot write {write.what}: {Opaque.of(error).repr}. Training goes on"
            if lasts:
                _log(logging.ERROR, f"{message}.", traceback_of=error)
            else:
                _log(logging.ERROR, f"{message}, and it will be tried again.")
        if entry.given_up or self._with_key(write.key):
            _release(write, lost=False)
        elif lasts:
            self._lose(entry, "another try would fail too")
        else:
            self._failed.append(entry)

    def _lose(self, entry: _Entry, reason: str) -> None:
        self._count_lost(entry.write, reason)
        _release(entry.write, lost=True)

    @staticmethod
    def _count_lost(write: Write, reason: str) -> None:
        write.tally.lost += write.units
        _log(logging.ERROR, f"Lost {write.what}: {reason}.")


def _attempt(act: Callable[[], None]) -> BaseException | None:
    """Returns what `act` raises, of whatever kind, so that nothing ends the writer's thread.

    The exception is Ctrl-C or a signal to exit, which only the main thread gets.
    """
    try:
        act()
    except BaseException as error:
        is_signal = isinstance(error, KeyboardInterrupt | SystemExit)
        if is_signal and threading.current_thread() is threading.main_thread():
            raise
        return error
    return None


def _log(level: int, message: str, traceback_of: BaseException | None = None) -> None:
    """Logs from the writer's thread, which a user's log handler must not end either."""
    _attempt(lambda: logger.log(level, message, exc_info=traceback_of))


def _is_lasting(error: BaseException) -> bool:
    """Whether another try is of no use. A cancellation or an exit is no fault of storage either."""
    if isinstance(error, _LASTING) or not isinstance(error, Exception):
        return True
    return getattr(error, "errno", None) in _LASTING_ERRNOS


def _release(write: Write, *, lost: bool) -> None:
    """Has a write free what it holds. A failure in that is counted, and loses nothing."""
    error = _attempt(lambda: write.release(lost=lost))
    if error is not None:
        write.tally.errors += 1
        _log(logging.ERROR, f"Cannot clear up after {write.what}.", traceback_of=error)
