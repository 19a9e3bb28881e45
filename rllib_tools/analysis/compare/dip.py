"""Finds a run's largest fall from an earlier best, and whether noise explains it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rllib_tools.analysis import statistics
from rllib_tools.episodes.reading.entry import Entry

LEVEL = 0.05
_NUM_DRAWS = 2000


@dataclass(frozen=True)
class Dip:
    """Positions in a list of evaluations.

    Attributes:
        p_value: How often noise alone gives a fall this large anywhere. None if it is not known.
        num_evaluations: Those that were searched, which are those with a finite mean.
    """

    best: int
    low: int
    fall: float
    p_value: float | None
    num_evaluations: int

    @property
    def is_clear(self) -> bool:
        return self.p_value is not None and self.p_value <= LEVEL


def dip_in(evaluations: Sequence[Sequence[Entry]]) -> Dip | None:
    """Takes one run's evaluations in order."""
    seeds = {tuple(entry.seed for entry in own) for own in evaluations}
    paired = len(seeds) == 1 and None not in seeds.pop()
    return largest_fall([[entry.episode_return for entry in own] for own in evaluations], paired)


def largest_fall(returns: Sequence[Sequence[float]], paired: bool) -> Dip | None:
    """None if the mean never fell. With `paired`, each evaluation has the same starts."""
    finite = [i for i, own in enumerate(returns) if math.isfinite(statistics.mean(own))]
    samples = [np.asarray(returns[i], float) for i in finite]
    means = np.array([sample.mean() for sample in samples])
    falls = np.maximum.accumulate(means) - means
    if not falls.any():
        return None
    low = int(falls.argmax())
    best = low - int(means[low::-1].argmax())  # the latest of equals
    fall = float(falls[low])
    return Dip(finite[best], finite[low], fall, _p_value(samples, paired, fall), len(finite))


def _p_value(samples: list[np.ndarray], paired: bool, fall: float) -> float | None:
    """Draws level curves with each evaluation's own noise. A rising curve would fall less."""
    fewest = min(map(len, samples))
    if fewest < 2:
        return None
    generator = np.random.default_rng(0)
    errors = [(each - each.mean()) / math.sqrt(len(each) * (len(each) - 1)) for each in samples]
    if paired:
        # R keeps the covariance of the evaluations, however many episodes they have.
        factor = np.asarray(np.linalg.qr(np.transpose(errors), "r"))
    else:
        factor = np.diag([np.linalg.norm(each) for each in errors])
    curves = generator.standard_normal((_NUM_DRAWS, len(factor))) @ factor
    # As in a t-test, since the noise is itself estimated.
    curves /= np.sqrt(generator.chisquare(fewest - 1, (_NUM_DRAWS, 1)) / (fewest - 1))
    largest = (np.maximum.accumulate(curves, axis=1) - curves).max(axis=1)
    return float((1 + (largest >= fall).sum()) / (1 + _NUM_DRAWS))
