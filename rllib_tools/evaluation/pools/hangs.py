"""Notices an env that has stopped stepping, where nothing else would say so."""

import contextlib
import faulthandler
import sys
import threading
import time
from collections.abc import Iterator

from rllib_tools.capture.tap import Tap
from rllib_tools.support.arguments import listing
from rllib_tools.support.log import logger

# RLlib's default `evaluation_sample_timeout_s`, for a config that has none.
_DEFAULT_SECONDS = 120.0


@contextlib.contextmanager
def watching_for_hangs(tap: Tap, *, exits: bool) -> Iterator[None]:
    """Says which seeds a runner waits for, once `evaluation_sample_timeout_s` pass without a step.

    With `exits`, it then also ends the process, so that Ray starts the runner anew.
    """
    timeout = tap.runner.config.evaluation_sample_timeout_s
    is_over = threading.Event()
    thread = threading.Thread(
        target=_watch,
        args=(tap, min(timeout or _DEFAULT_SECONDS, threading.TIMEOUT_MAX / 2), exits, is_over),
        name="rllib_tools hangs",
        daemon=True,
    )
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        if exits:
            faulthandler.cancel_dump_traceback_later()


def _watch(tap: Tap, seconds: float, exits: bool, is_over: threading.Event) -> None:
    position, since, is_reported = None, time.monotonic(), False
    while not is_over.is_set():
        now = _position(tap)
        if now != position:
            position, since, is_reported = now, time.monotonic(), False
            if exits:
                # Unlike this thread, its timer also runs while a simulator holds the GIL.
                faulthandler.dump_traceback_later(
                    1.5 * seconds, exit=True, file=sys.__stderr__ or 2
                )
        elif not is_reported and time.monotonic() - since >= seconds:
            is_reported = True
            which = listing(now) if len(now) < 2 else f"one of {listing(now)}"
            logger.warning(
                "No step has been taken for %g s, so the env may hang. Waiting for %s. If it is "
                "only slow, raise evaluation_sample_timeout_s.",
                seconds,
                which,
            )
        is_over.wait(seconds / 4)


def _position(tap: Tap) -> dict[str, int]:
    """The number of steps so far, for each episode that is being played."""
    steps = {}
    for slot in tap.adapter.slots if tap.adapter else ():
        given, recording = slot.assignment, slot.recording
        if given is not None:
            name = f"episode {given.index}" if given.seed is None else f"seed {given.seed}"
            steps[name] = 0 if recording is None else recording.length
    return steps
