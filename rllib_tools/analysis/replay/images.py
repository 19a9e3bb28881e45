"""Finds the images in observations."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rllib_tools.episodes.naming import segment
from rllib_tools.episodes.snapshot import NotCopied, is_wide

_MAX_CHANNELS = 4


def images_in(observation: object, name: str = "obs") -> Iterator[tuple[str, Any]]:
    """Yields each image by its name, or what stands for it if it was not decoded."""
    if isinstance(observation, dict | tuple):
        parts = observation.items() if isinstance(observation, dict) else enumerate(observation)
        for key, part in parts:
            yield from images_in(part, f"{name}/{segment(key)}")
    elif _is_image(observation):
        yield name, observation


def visible_part(image: np.ndarray) -> np.ndarray:
    """An image with three channels last, or else its last channel, the latest of a stack."""
    if image.ndim == 2:
        return image
    if image.shape[0] <= _MAX_CHANNELS < image.shape[2]:
        image = np.moveaxis(image, 0, -1)
    return image if image.shape[2] == 3 else image[..., -1]


def _is_image(value: object) -> bool:
    if isinstance(value, np.ndarray):
        is_large = value.dtype.kind in "biuf" and is_wide(value)
        return value.ndim in (2, 3) and value.size > 0 and (is_large or value.dtype == np.uint8)
    return isinstance(value, NotCopied) and len(value.shape) in (2, 3)
