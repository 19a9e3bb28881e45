"""Finds the images in observations, and reads their layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import NotCopied, is_wide

_MAX_COLOURS = 4


def images_in(observation: object, name: str = "obs") -> Iterator[tuple[str, Any]]:
    """Yields each image by its name, or what stands for it if it was not decoded."""
    if isinstance(observation, dict | tuple):
        parts = observation.items() if isinstance(observation, dict) else enumerate(observation)
        for key, part in parts:
            yield from images_in(part, f"{name}/{segment(key)}")
    elif _is_image(observation):
        yield name, observation


def channels_last(image: np.ndarray) -> np.ndarray:
    """An image as rows, columns and channels. Of a stack of such images, it is the latest."""
    if image.ndim == 4:
        image = image[-1]
    if image.ndim == 2:
        return image[..., None]
    first, second, last = image.shape
    if last > _MAX_COLOURS and (first <= _MAX_COLOURS or first < min(second, last)):
        return np.moveaxis(image, 0, -1)
    return image


def is_rgba(image: np.ndarray) -> bool:
    """Whether the last of four channels is opaque everywhere, as no frame of a stack is."""
    opaque = 255 if image.max() > 1 else 1
    return image.shape[2] == 4 and bool((image[..., 3] == opaque).all())


def visible_part(image: np.ndarray) -> np.ndarray:
    """An image's three colours, or else its last channel, the latest of a stack."""
    image = channels_last(image)
    if image.shape[2] == 3 or is_rgba(image):
        return image[..., :3]
    return image[..., -1]


def rendered_bytes(frame: np.ndarray) -> np.ndarray:
    """What an env has rendered as grey, RGB or RGBA bytes. Raises if it is no such image."""
    is_numeric = frame.dtype.kind in "biuf" and frame.size > 0
    if not is_numeric or frame.ndim not in (2, 3) or channels_last(frame).shape[2] not in (1, 3, 4):
        raise ValueError(f"an array of {frame.dtype} and shape {frame.shape}")
    low, high = frame.min(), frame.max()
    if not (low >= 0 and high <= 255):
        raise ValueError(f"numbers from {low} to {high}, where shades go from 0 to 1 or to 255")
    image = channels_last(frame)
    if frame.dtype.kind in "bf":
        image = np.round(image * (255.0 if high <= 1 else 1.0))
    if image.shape[2] == 1:
        image = image[..., 0]
    return image.astype(np.uint8, copy=False)


def _is_image(value: object) -> bool:
    if isinstance(value, np.ndarray):
        is_large = value.dtype.kind in "biuf" and is_wide(value)
        return value.ndim in (2, 3, 4) and value.size > 0 and (is_large or value.dtype == np.uint8)
    return isinstance(value, NotCopied) and len(value.shape) in (2, 3, 4)
