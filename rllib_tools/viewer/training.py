"""The figures that training reported at each iteration, for the charts under the evaluations."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from rllib_tools.runs.figures import REPORTED_RETURN
from rllib_tools.runs.iterations import Iterations
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import exact_list

# The old API stack has other keys, and one chart is to hold the runs of both.
TRAINING_RETURN = "env_runners/episode_return_mean"
_ORDER = (REPORTED_RETURN, "learner/", "rllib/", "evaluation/", "incidents/")


def figure_names(contents: Contents, trials: Collection[str]) -> list[str]:
    by_trial = (list(_figures(iterations)) for _, iterations in _read(contents, trials))
    return next(filter(None, by_trial), [])


def curves(contents: Contents, figure: str | None, trials: Collection[str]) -> dict[str, Data]:
    """By figure and trial, the value at each iteration. None and no trials stand for all."""
    found: dict[str, Data] = {}
    for trial, iterations in _read(contents, trials):
        for key, name in _figures(iterations).items():
            if figure in (None, key):
                has_value = _has_value(iterations, name)
                env_steps = iterations["env_steps"][has_value].tolist()
                found.setdefault(key, {})[trial] = {
                    "iterations": iterations.numbers[has_value].tolist(),
                    "env_steps": [None if math.isnan(each) else each for each in env_steps],
                    "values": exact_list(iterations[name][has_value].tolist()),
                }
    return found


def _read(contents: Contents, trials: Collection[str]) -> Iterator[tuple[str, Iterations]]:
    for trial, run in contents.runs.items():
        if not trials or trial in trials:
            yield trial, run.read().iterations


def _figures(iterations: Iterations) -> dict[str, str]:
    """Our name for each figure that has a value, by its key in RLlib's results."""
    names = [name for start in _ORDER for name in sorted(iterations.keys) if name.startswith(start)]
    return {
        TRAINING_RETURN if name == REPORTED_RETURN else iterations.keys[name]: name
        for name in names
        if _has_value(iterations, name).any()
    }


def _has_value(iterations: Iterations, name: str) -> np.ndarray:
    """NaN stands for no value, but in the loss of an iteration that has trained."""
    has_value = ~np.isnan(iterations[name])
    if name.endswith("/loss"):
        has_value |= iterations[f"{name.removesuffix('loss')}steps_trained"] > 0
    return np.asarray(has_value)
