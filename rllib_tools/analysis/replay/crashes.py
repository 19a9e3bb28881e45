"""Replays an episode in a process of its own, for an env that ends its process."""

import contextlib
import faulthandler
import multiprocessing
import re
import signal
import tempfile
from multiprocessing.connection import Connection
from typing import IO, NamedTuple

from rllib_tools.analysis.replay import playback
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.episodes.episode import Episode

# The frames of ctypes are not the env's own line.
_FRAME = re.compile(r'File "(?!.*ctypes)(.*)", line (\d+) in (\S+)')


class Crash(NamedTuple):
    """What the env gave before it ended its process, and how and where it did so."""

    steps: list[playback.Step]
    where: str


def play_in_another_process(episode: Episode, recipe: Recipe) -> Crash | None:
    """Plays an episode, and returns None if the process lived to its end."""
    # Forked, as gymnasium's own sub-envs are, so that the recipe need not pickle.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    steps = []
    with tempfile.TemporaryFile("w+") as stack, receiver:
        process = context.Process(target=_play, args=(episode, recipe, sender, stack))
        process.start()
        sender.close()
        with contextlib.suppress(EOFError):
            while (step := receiver.recv()) is not None:
                steps.append(step)
            process.join()
            return None
        process.join()
        stack.seek(0)
        frame = _FRAME.search(stack.read())
    code = process.exitcode or 0
    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return Crash(steps, f"{how}, in {frame[3]} at {frame[1]}:{frame[2]}." if frame else f"{how}.")


def _play(episode: Episode, recipe: Recipe, sender: Connection, stack: IO[str]) -> None:
    faulthandler.enable(stack, all_threads=False)
    with contextlib.suppress(ValueError):  # the caller builds the env too, and then says why not
        for step in playback.play(episode, recipe.build(episode)):
            sender.send(step)
    sender.send(None)
