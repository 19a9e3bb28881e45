"""The frames of replays. Each env plays in a process of its own, since it may hang or crash."""

import atexit
import contextlib
import itertools
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.replay import replaying, video
from rllib_tools.analysis.replay.envs import Env, Options
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.progress import untracked
from rllib_tools.viewer.episode import png_of

NAME = "replay"
CAPTION = "The env, rendered by a replay that matched the record"

_NUM_KEPT = 4
# A page asks several times a second while it waits. After this long, none is waiting.
_SECONDS_UNTIL_LEFT = 10
# The file in which a replay says why it has no frames. It is empty if it has them.
_VERDICT = "verdict.txt"


class Replay:
    """One episode's replay. It is stopped when no page has asked for it for a while."""

    def __init__(self, entry: Entry, options: Options) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="rllib-tools-frames-")
        self._asked_at = time.monotonic()
        self._ended = threading.Event()
        self._failure: str | None = "It has not ended."
        context = multiprocessing.get_context("spawn")
        self._process = context.Process(target=_play, args=(entry, options, self._folder.name))
        self._process.start()
        atexit.register(self.stop)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def is_left(self) -> bool:
        """Whether it has no frames, and no page has asked for them for a while."""
        is_idle = time.monotonic() - self._asked_at > _SECONDS_UNTIL_LEFT
        return is_idle and self._failure is not None

    def wait(self, seconds: float) -> bool:
        self._asked_at = time.monotonic()
        return self._ended.wait(seconds)

    def frame(self, step: int) -> bytes | None:
        """The PNG of a step of a replay that has ended, or None if it did not get there."""
        if self._failure is not None:
            raise ValueError(self._failure)
        file = Path(self._folder.name, f"{step:d}.png")
        return file.read_bytes() if file.exists() else None

    def stop(self) -> None:
        self._process.kill()

    def _watch(self) -> None:
        verdict = Path(self._folder.name, _VERDICT)
        while self._process.is_alive() and not self.is_left:
            self._process.join(1)
        self.stop()
        self._process.join()
        atexit.unregister(self.stop)
        self._failure = "The env ended its process. Try `rllib-tools replay`."
        if verdict.exists():
            self._failure = verdict.read_text("utf-8") or None
        self._ended.set()


class Replays:
    """The few replays that were last asked for. Several threads may use it."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._kept: dict[str, Replay] = {}
        self._lock = threading.Lock()

    def of(self, key: str, entry: Entry) -> Replay:
        with self._lock:
            replay = self._kept.pop(key, None)
            if replay is None or replay.is_left:
                replay = Replay(entry, self._options)
            self._kept[key] = replay
            if len(self._kept) > _NUM_KEPT:
                self._kept.pop(next(iter(self._kept))).stop()
            return replay


def _play(entry: Entry, options: Options, folder: str) -> None:
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    failure = ""
    try:
        _render(entry, options, Path(folder))
    except (ValueError, OSError) as error:
        failure = str(error) or repr(error)
    except (Exception, SystemExit) as error:  # the env's own code may do anything
        failure = f"The replay ended with {error!r}. Try `rllib-tools replay`."
    Path(folder, _VERDICT).write_text(failure, "utf-8", errors="replace")
    os._exit(0)  # or a thread that the env has left would keep the process


def _end_with_the_server() -> None:
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    os._exit(1)


def _render(entry: Entry, options: Options, folder: Path) -> None:
    episodes = Episodes(entry.file, untracked, incidents=bool(entry.incident))
    own = [each for each in episodes.stored if each.offset == entry.offset]
    steps = itertools.count()

    def keep(image: np.ndarray) -> None:
        (folder / f"{next(steps)}.png").write_bytes(png_of(image))

    @contextlib.contextmanager
    def film(env: Env, is_true: Callable[[], bool]) -> Iterator[video.Camera]:
        yield video.Camera(env, keep)

    with contextlib.redirect_stdout(sys.stderr):
        result = replaying.replay_all(episodes, own, options, film)
    (replayed,) = result.episodes
    if replayed.video is None:
        raise ValueError(f"No picture, as it would not show what happened. {result}")
    if replayed.video != "rendered":
        raise ValueError("The env cannot render. Choose its recorded observations.")
