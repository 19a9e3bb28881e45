"""Finds the action mask that an env gives, by the names that envs commonly use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

_KEYS = ("action_mask", "action_masks", "avail_actions", "legal_actions")


def allowed(space: spaces.Space[Any], *sources: object) -> list[np.ndarray] | None:
    """For each part of a discrete action, which choices are allowed. None if there is no mask.

    `sources` are an observation and an info. A mask has a 0 or a 1 for each choice.
    """
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return None
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    for source in sources:
        for key in _KEYS if isinstance(source, Mapping) else ():
            mask = source.get(key)  # type: ignore[attr-defined]
            if mask is None or isinstance(mask, Mapping) or not len(mask):
                continue
            flags = np.hstack(list(mask)) if isinstance(mask, tuple | list) else np.ravel(mask)
            if len(flags) == sizes.sum() and ((flags == 0) | (flags == 1)).all():
                return np.split(flags.astype(bool), np.cumsum(sizes)[:-1])
    return None


def permits(space: Any, choices: list[np.ndarray] | None, action: Any) -> bool:
    """Whether the result of `allowed` lets an action through. A part with no choice is unused."""
    if choices is None:
        return True
    chosen = np.ravel(np.asarray(action) - space.start)
    return all(own[index] or not own.any() for own, index in zip(choices, chosen, strict=True))
