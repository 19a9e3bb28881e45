"""Keeps a runner's seed from switching the user's process to torch's deterministic mode."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch.backends import cudnn

_CUBLAS = "CUBLAS_WORKSPACE_CONFIG"


@contextlib.contextmanager
def settings_restored() -> Iterator[None]:
    """Puts back what RLlib sets along with a seed.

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
