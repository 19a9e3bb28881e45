"""An episode's frames as PNG: its image observations, or its env rendered by a replay."""

import contextlib
import io
import itertools
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import PIL.Image

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.replay import replaying, video
from rllib_tools.analysis.replay.envs import Env
from rllib_tools.analysis.replay.images import images_in, visible_part
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.progress import untracked
from rllib_tools.viewer.contents import Contents

REPLAY = "replay"
_OBSERVATIONS = Parts(("observations",), ("observations",))


class Recorded:
    """One image of the observations. Numbers other than bytes are spread from black to white."""

    def __init__(self, contents: Contents, entry: Entry, name: str) -> None:
        steps = contents.load(entry, _OBSERVATIONS).observations
        if steps is None:
            steps = ()
        found = (dict(images_in(step)).get(name) for step in steps)
        self._images = {step: image for step, image in enumerate(found) if image is not None}
        if not self._images:
            raise ValueError(f"This episode has no image {name}.")
        first = next(iter(self._images.values()))
        self.caption = f"{name} as recorded"
        if visible_part(first).size < first.size:
            self.caption += f", the last channel of {first.shape}"
        self._span: tuple[float, float] | None = None
        if first.dtype != np.uint8:
            finite = (image[np.isfinite(image)] for image in self._images.values())
            ends = [float(end) for own in finite if own.size for end in (own.min(), own.max())]
            self._span = min(ends, default=0), max(ends, default=0)
            self.caption += ", from black at {:.6g} to white at {:.6g}".format(*self._span)

    def frame(self, step: int) -> bytes | None:
        """The PNG of a step, or None if that step has no such image."""
        if step not in self._images:
            return None
        image = visible_part(self._images[step])
        if self._span is not None:
            low, high = self._span
            shares = np.nan_to_num((image.astype(float) - low) / (high - low or 1)).clip(0, 1)
            image = (255 * shares).round().astype(np.uint8)
        return _png(image)


class Replayed:
    """The frames of a replay.

    The env plays in a process of its own, since it may crash, or need the main thread.
    """

    caption = "The env, rendered by a replay that matched the record"

    def __init__(self, entry: Entry, options: replaying.Options) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="rllib-tools-frames-")
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(_render, entry, options, Path(self._folder.name)).result()
        except BrokenProcessPool as error:
            raise ValueError("The env ended its process. Try `rllib-tools replay`.") from error

    def frame(self, step: int) -> bytes | None:
        """The PNG of a step, or None if the replay did not get there."""
        file = Path(self._folder.name, f"{step}.png")
        return file.read_bytes() if file.exists() else None


def _render(entry: Entry, options: replaying.Options, folder: Path) -> None:
    episodes = Episodes(entry.file, untracked, incidents=bool(entry.incident))
    own = [each for each in episodes.stored if each.offset == entry.offset]
    steps = itertools.count()

    def keep(image: np.ndarray) -> None:
        (folder / f"{next(steps)}.png").write_bytes(_png(image))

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


def _png(image: np.ndarray) -> bytes:
    file = io.BytesIO()
    PIL.Image.fromarray(np.ascontiguousarray(image, np.uint8)).save(file, "PNG", compress_level=3)
    return file.getvalue()
