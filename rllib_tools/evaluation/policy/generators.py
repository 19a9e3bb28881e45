"""Keeps an evaluation in this process from changing training's random numbers or torch's mode."""

import contextlib
import os
import random
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.backends import cudnn

_CUBLAS = "CUBLAS_WORKSPACE_CONFIG"


class Generators:
    """The global generators of Python, numpy and torch, as evaluations have left them."""

    def __init__(self) -> None:
        self._resume: Callable[[], None] = lambda: None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Puts training's generators aside, which a local runner would otherwise draw from."""
        resume_training = _save_generators()
        self._resume()
        try:
            yield
        finally:
            self._resume = _save_generators()
            resume_training()


def _save_generators() -> Callable[[], None]:
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else None

    def restore() -> None:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_rng_state(cpu)
        if cuda is not None:
            torch.cuda.set_rng_state_all(cuda)

    return restore


@contextlib.contextmanager
def determinism_restored() -> Iterator[None]:
    """Turns torch's deterministic mode back to what it was. RLlib sets it along with a seed.

    Training that follows in this process would else be slower, or raise at an operation that has
    no deterministic form.
    """
    algorithms = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    convolutions = cudnn.deterministic, cudnn.benchmark
    workspace = os.environ.get(_CUBLAS)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(algorithms, warn_only=warn_only)
        cudnn.deterministic, cudnn.benchmark = convolutions
        if workspace is None:
            os.environ.pop(_CUBLAS, None)
        else:
            os.environ[_CUBLAS] = workspace
