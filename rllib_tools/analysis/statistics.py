"""Means and their intervals, over episodes or over training runs.

A mean gets Student's t interval, and a share a score interval. Only the probability of
improvement is bootstrapped.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

Interval = tuple[float, float] | None
Sample = Sequence[float] | np.ndarray

LEVEL = 0.95
# With fewer runs of a setting, ranks and robust statistics say nothing.
MIN_RUNS = 5
NOTE = "Intervals are at 95% over episodes, not over training runs."
RUNS_NOTE = "Intervals are at 95% over training runs."

# Values that differ by less than this share of their size differ only in rounding.
_ROUNDING = 1e-12
_NUM_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 250


def mean(values: Sample) -> float:
    """The mean, which is NaN or infinite without a warning if the values make it so."""
    with np.errstate(all="ignore"):
        return float(np.mean(values)) if len(values) else math.nan


def nan_as_lowest(value: float) -> float:
    return -math.inf if math.isnan(value) else value


def all_equal(values: Sample, size: float | None = None) -> bool:
    """Whether there are several finite values, and all are the same but for rounding.

    For differences, `size` is the size of the numbers that they were taken of.
    """
    array = np.asarray(values, float)
    if not _can_vary(array):
        return False
    if size is None:
        size = float(np.abs(array).max())
    return float(array.max()) - float(array.min()) <= _ROUNDING * size


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval.

    The interval is None if there is one value, if one is not finite, or if all are equal and are
    no share. Equal values do not show that the next one would be the same.
    """

    mean: float
    interval: Interval
    all_equal: bool

    @classmethod
    def of(cls, values: Sample, is_share: bool = False) -> "Estimate":
        """With `is_share`, each value is 0 or 1."""
        array = np.asarray(values, float)
        centre, is_constant = mean(array), all_equal(array)
        if is_share and len(array):
            return cls(centre, _wilson(centre, len(array), LEVEL), is_constant)
        if is_constant or not _can_vary(array):
            return cls(centre, None, is_constant)
        return cls(centre, _t_interval(centre, [array], LEVEL), is_constant)


@dataclass(frozen=True, eq=False)
class TwoSamples:
    a: np.ndarray
    b: np.ndarray
    paired: bool  # the values at one position belong together
    is_share: bool = False  # each value is 0 or 1
    is_rate: bool = False  # each value is a chance of success, as a team's mean is

    @property
    def means(self) -> tuple[float, float]:
        return mean(self.a), mean(self.b)

    @property
    def difference(self) -> float:
        return mean(self.b) - mean(self.a)

    @property
    def all_equal(self) -> bool:
        """Whether all pairs differ by the same amount, or without pairs, each side is constant."""
        if not (_can_vary(self.a) and _can_vary(self.b)):
            return False
        if not self.paired:
            return all_equal(self.a) and all_equal(self.b)
        return all_equal(self.b - self.a, size=float(np.abs([self.a, self.b]).max()))

    def interval(self, level: float = LEVEL, scale: float = 1) -> Interval:
        """The interval of the difference, or None as for an `Estimate`.

        With `scale`, it is the interval that so many times as many such values would have.
        """
        if not (_can_vary(self.a) and _can_vary(self.b)):
            return None
        if self.is_share and self.paired:
            gains, losses = int(np.sum(self.b > self.a)), int(np.sum(self.b < self.a))
            return _tango(gains * scale, losses * scale, len(self.a) * scale, level)
        if self.is_share:
            return _newcombe(self.a, self.b, level, scale)
        samples = [self.b - self.a] if self.paired else [self.a, self.b]
        interval = None if self.all_equal else _t_interval(self.difference, samples, level, scale)
        if not self.is_rate:
            return interval
        # The spread says nothing of a failure that was not sampled. This is a share's allowance.
        _, unseen = _wilson(0, min(len(self.a), len(self.b)) * scale, level)
        half = max(unseen, interval[1] - self.difference if interval else 0)
        return max(-1, self.difference - half), min(1, self.difference + half)

    def bounds(self, level: float = LEVEL, scale: float = 1) -> Interval:
        """The interval, or if the difference has no spread, that difference as both bounds."""
        interval = self.interval(level, scale)
        if interval is None and self.all_equal:
            is_rounding = all_equal(self.means)
            difference = 0.0 if is_rounding else self.difference
            return difference, difference
        return interval

    def clear_sign(self, level: float = LEVEL) -> int:
        """1 if B is clearly higher, -1 if it is clearly lower, and else 0."""
        low, high = self.bounds(level) or (0, 0)
        return int(low > 0) - int(high < 0)


def differ(one: Sample, other: Sample) -> bool:
    """Whether Welch's test tells two independent samples apart at 5%."""
    return TwoSamples(np.array(one, float), np.array(other, float), paired=False).clear_sign() != 0


def interquartile_mean(values: Sequence[float]) -> float:
    if np.isnan(values).any():
        return math.nan
    cut = len(values) // 4
    return mean(sorted(values)[cut : len(values) - cut])


def interquartile_interval(values: Sequence[float]) -> Interval:
    """Yuen's interval of the interquartile mean. A bootstrap's is too narrow."""
    array, count = np.sort(values), len(values)
    cut = count // 4
    if count < MIN_RUNS or not _can_vary(array) or all_equal(array[cut : count - cut]):
        return None
    num_kept = count - 2 * cut
    spread = np.clip(array, array[cut], array[-cut - 1]).std(ddof=1)
    error = spread * math.sqrt((count - 1) / (num_kept * (num_kept - 1)))
    half = _t_quantile(LEVEL, num_kept - 1) * float(error)
    centre = interquartile_mean(values)
    return centre - half, centre + half


def probability_of_beating(values: Sample, other: Sample) -> tuple[float, Interval]:
    """How likely a draw of `values` is higher than one of `other`, with a tie as half.

    The interval is a seeded percentile bootstrap's.
    """

    def share(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        signs = np.sign(ours[:, :, None] - theirs[:, None])
        return np.asarray((signs.mean((1, 2)) + 1) / 2)

    samples = np.asarray(values, float), np.asarray(other, float)
    with np.errstate(invalid="ignore"):
        probability = float(share(samples[0][None], samples[1][None])[0])
    if not all(map(_can_vary, samples)) or min(map(len, samples)) < MIN_RUNS:
        return probability, None
    generator = np.random.default_rng(0)
    results = []
    for _ in range(_NUM_RESAMPLES // _RESAMPLES_AT_ONCE):
        drawn = [generator.choice(each, (_RESAMPLES_AT_ONCE, len(each))) for each in samples]
        results.append(share(*drawn))
    low, high = np.quantile(np.concatenate(results), [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    return probability, None if all_equal([low, high]) else (low, high)


def is_far_from(mean: float, reference: float, error: float) -> bool:
    """Whether a mean return is off by half of a reference, and by three standard errors."""
    return abs(mean - reference) > max(0.5 * abs(reference), 3 * error)


@functools.lru_cache
def _t_quantile(level: float, freedom: float) -> float:
    from scipy.special import stdtrit  # only now, since many commands give no interval

    return float(stdtrit(freedom, (1 + level) / 2))


def _can_vary(values: np.ndarray) -> bool:
    return len(values) > 1 and bool(np.isfinite(values).all())


def _t_interval(
    centre: float, samples: list[np.ndarray], level: float, scale: float = 1
) -> Interval:
    """Student's interval of one sample's mean, or Welch's of the difference of two."""
    counts = np.array([len(sample) * scale for sample in samples])
    with np.errstate(all="ignore"):
        variances = np.array([sample.var(ddof=1) for sample in samples]) / counts
    total = float(variances.sum())
    if not 0 < total < math.inf:
        return None
    freedom = 1 / float(((variances / total) ** 2 / (counts - 1)).sum())
    half = _t_quantile(level, freedom) * math.sqrt(total)
    return centre - half, centre + half


def _wilson(share: float, count: float, level: float) -> tuple[float, float]:
    z = NormalDist().inv_cdf((1 + level) / 2)
    centre = (share * count + z**2 / 2) / (count + z**2)
    half = z * math.sqrt(count * share * (1 - share) + z**2 / 4) / (count + z**2)
    low = 0.0 if share == 0 else centre - half
    high = 1.0 if share == 1 else centre + half
    return low, high


def _newcombe(a: np.ndarray, b: np.ndarray, level: float, scale: float) -> Interval:
    """Newcombe's score interval of the difference of two independent shares."""
    share_a, share_b = mean(a), mean(b)
    low_a, high_a = _wilson(share_a, len(a) * scale, level)
    low_b, high_b = _wilson(share_b, len(b) * scale, level)
    difference = share_b - share_a
    return (
        difference - math.hypot(share_b - low_b, high_a - share_a),
        difference + math.hypot(high_b - share_b, share_a - low_a),
    )


def _tango(gains: float, losses: float, count: float, level: float) -> Interval:
    """Tango's score interval of the difference of two paired shares.

    `gains` are the pairs in which only B has a 1, and `losses` those in which only A has.
    """
    z = NormalDist().inv_cdf((1 + level) / 2)

    def is_plausible(difference: float) -> bool:
        # The likeliest rate of losses under this difference is the root of a quadratic.
        linear = (2 * count - gains + losses) * difference - gains - losses
        constant = -losses * difference * (1 - difference)
        loss_rate = (math.sqrt(max(0, linear**2 - 8 * count * constant)) - linear) / (4 * count)
        variance = count * (2 * loss_rate + difference * (1 - difference))
        return (gains - losses - count * difference) ** 2 <= z**2 * variance

    def edge(outside: float) -> float:
        inside = (gains - losses) / count
        for _ in range(50):
            middle = (inside + outside) / 2
            if is_plausible(middle):
                inside = middle
            else:
                outside = middle
        return inside

    return edge(-1.0), edge(1.0)
