"""Keeps an evaluation in the Algorithm's process off the random numbers of training."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch


@dataclass(frozen=True)
class _State:
    """The state of the global generators of Python, numpy and torch."""

    python: tuple[Any, ...]
    numpy: Any
    cpu: torch.Tensor
    cuda: list[torch.Tensor] | None

    @classmethod
    def get(cls) -> "_State":
        cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else None
        return cls(random.getstate(), np.random.get_state(), torch.get_rng_state(), cuda)  # noqa: NPY002

    def set(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)  # noqa: NPY002
        torch.set_rng_state(self.cpu)
        if self.cuda is not None:
            torch.cuda.set_rng_state_all(self.cuda)


class Generators:
    """The global random generators as evaluations in this process have left them."""

    def __init__(self) -> None:
        self._state: _State | None = None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Puts training's generators aside, which a local runner would otherwise draw from."""
        training = _State.get()
        if self._state is not None:
            self._state.set()
        try:
            yield
        finally:
            self._state = _State.get()
            training.set()
