"""Drops the lines that Ray prints on every run and that nobody can act on. All others show."""

import contextlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator

_NOISE = "|".join(
    [
        "You are running \\w+ on the new API stack",
        "`RLModule\\(config=",
        "Overriding environment",
        "Install gputil",
        "Checkpoint successfully created",
        "RAY_AIR_NEW_OUTPUT",
    ]
)


def hush() -> None:
    """Filters those lines out. Call it before Ray is imported."""
    os.environ.setdefault("RAY_DEDUP_LOGS_SKIP_REGEX", _NOISE)
    # Tune's newer output prints a TensorBoard command for a folder that holds no traces.
    os.environ.setdefault("RAY_AIR_NEW_OUTPUT", "0")
    sys.unraisablehook = _report_unraisable
    warnings.simplefilter("ignore", FutureWarning)
    warnings.filterwarnings("ignore", message=f".*({_NOISE})")
    # Importing all of RLlib's algorithms builds an env that gymnasium finds fault with.
    warnings.filterwarnings("ignore", module=r"gymnasium\.(spaces\.box|utils\.passive_env_checker)")
    for name in ("ray.rllib.algorithms.algorithm_config", "ray._common.deprecation"):
        logging.getLogger(name).addFilter(lambda record: not re.search(_NOISE, record.getMessage()))


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """RLlib's vector of multi-agent envs raises in `__del__` if an env could not be built."""
    if getattr(unraisable.object, "__qualname__", None) != "VectorMultiAgentEnv.__del__":
        sys.__unraisablehook__(unraisable)


def start_ray() -> None:
    """Starts Ray without its log lines or dashboard, or joins the cluster in RAY_ADDRESS."""
    import ray

    if not ray.is_initialized():
        joins_cluster = os.environ.get("RAY_ADDRESS", "local") != "local"
        ray.init(logging_level=logging.ERROR, include_dashboard=None if joins_cluster else False)


@contextlib.contextmanager
def logging_only(name: str, level: int) -> Iterator[None]:
    """Has a logger drop what is below a level, for a while."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)
