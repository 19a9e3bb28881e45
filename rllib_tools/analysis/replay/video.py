"""Films a replay."""

import contextlib
import ctypes.util
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rllib_tools.analysis.replay.envs import Env, Recipe
from rllib_tools.analysis.replay.images import images_in, rendered_bytes, visible_part
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.generators import pettingzoo_env
from rllib_tools.output.user_files import open_output
from rllib_tools.support.imports import need

_MODE = "rgb_array"
_MIN_SIDE = 128


def prepare_rendering() -> None:
    """Tells MuJoCo how to render without a display. It must be told before it is imported."""
    has_display = "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    if sys.platform == "linux" and not has_display:
        found = [name for name in ("OSMesa", "EGL") if ctypes.util.find_library(name)]
        if found:
            os.environ.setdefault("MUJOCO_GL", found[0].lower())


def build_to_film(recipe: Recipe, episode: Episode) -> Env:
    """Builds an env that renders to arrays, as far as it can be told to."""
    try:
        env = recipe.build(episode, render_mode=_MODE)
    except ValueError:
        env = recipe.build(episode)  # not every env takes that key, and some can be told later
    inner = innermost(env)
    if getattr(inner, "render_mode", None) is None:
        with contextlib.suppress(AttributeError):
            inner.render_mode = _MODE
    return env


class Camera:
    """Takes a frame at each step: what the env renders, or else its observation."""

    def __init__(self, env: Env, append: Callable[[np.ndarray], None]) -> None:
        self.films_observations: bool | None = None  # None until the first frame
        # The `render` of RLlib's wrappers for PettingZoo raises.
        self._render = innermost(env).render if pettingzoo_env(env) else env.render
        self._append = append

    def __call__(self, observation: object) -> None:
        if not self.films_observations:
            try:
                self._append(self._rendered())
            except _CannotRenderError as error:
                if self.films_observations is False or _image_in(observation) is None:
                    raise ValueError(f"Cannot make a video: {error}") from error
            else:
                self.films_observations = False
                return
        self.films_observations = True
        image = _image_in(observation)
        if image is not None:
            self._append(image)

    def _rendered(self) -> np.ndarray:
        fix = f"Have it build the env with the key render_mode of its config, which is {_MODE!r}."
        try:
            frame: object = self._render()
        except Exception as error:
            if "mujoco" in sys.modules:
                fix = (
                    "With no display, set MUJOCO_GL=osmesa (it needs libosmesa6) or MUJOCO_GL=egl."
                )
            raise _CannotRenderError(f"the env's render() raised {error!r}. {fix}") from error
        if not isinstance(frame, np.ndarray):
            raise _CannotRenderError(f"the env's render() gave no image. {fix}")
        try:
            return rendered_bytes(frame)
        except ValueError as error:
            raise _CannotRenderError(f"the env's render() gave no image, but {error}.") from error


class _CannotRenderError(Exception):
    pass


# Takes the env, and what says at the end whether the replay was true to the record.
Film = Callable[[Env, Callable[[], bool]], contextlib.AbstractContextManager[Camera]]


@contextlib.contextmanager
def filming(path: str, env: Env, keep: Callable[[], bool]) -> Iterator[Camera]:
    """Yields a camera that writes a video. The file appears only if `keep` says so at the end."""
    imageio = need("imageio.v2", "video")
    rate = (getattr(innermost(env), "metadata", None) or {}).get("render_fps") or 30
    settings: dict[str, object] = {"duration": 1000 / rate, "loop": 0}
    if path.endswith(".mp4"):
        need("imageio_ffmpeg", "video")
        settings = {"fps": rate, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    with tempfile.TemporaryDirectory() as scratch:
        draft = os.path.join(scratch, f"video{path[-4:]}")
        with imageio.get_writer(draft, **settings) as writer:
            yield Camera(env, writer.append_data)
        if keep():
            with open_output(path) as file, open(draft, "rb") as video:
                file.writelines(video)


def innermost(env: Env) -> Any:
    outer = pettingzoo_env(env) or env
    return getattr(outer, "unwrapped", outer)


def _image_in(observation: object) -> np.ndarray | None:
    """The first image in an observation, in colour and large enough to see."""
    images = (image for _, image in images_in(observation) if image.dtype == np.uint8)
    first = next(images, None)
    if first is None:
        return None
    part = visible_part(first)
    image = np.broadcast_to(np.atleast_3d(part), (*part.shape[:2], 3))
    scale = max(1, _MIN_SIDE // min(image.shape[:2]))
    return image.repeat(scale, axis=0).repeat(scale, axis=1)
