"""Finds a run's largest fall from an earlier best, and whether noise explains it."""

import dataclasses
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rllib_tools.analysis import statistics, text
from rllib_tools.analysis.compare import wording
from rllib_tools.analysis.compare.comparison import compare
from rllib_tools.analysis.compare.result import Comparison, DipFacts, NoDip
from rllib_tools.analysis.compare.sides import Side, refuse_incidents
from rllib_tools.analysis.query.copies import without_copies
from rllib_tools.analysis.query.metrics import Scores
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.arguments import listing

LEVEL = 0.05
_LEVEL_OF_HINT = 0.01
_NUM_DRAWS = 2000


@dataclass(frozen=True)
class Dip:
    """The largest fall of a curve, from its position `best` to its position `low`."""

    best: int
    low: int
    fall: float
    p_value: float | None  # how often noise alone gives such a fall. None if it is not known
    num_evaluations: int  # those that were searched, which are those with a finite mean

    @property
    def is_clear(self) -> bool:
        return self.p_value is not None and self.p_value <= LEVEL


def compare_at_dip(
    episodes: Episodes, entries: list[Entry], selection: Selection, picked_by: str | None = None
) -> Comparison | NoDip:
    refuse_incidents(episodes)
    found = episodes.evaluations(entries)
    trials = dict.fromkeys(trial for trial, _ in found)
    if len(trials) > 1:
        raise ValueError(f"--dip is of one trial. Add --trial with one of {listing(trials, 10)}.")
    picked = list(found.values())
    evaluations = without_copies([(episodes.copies, own) for own in picked])
    zero_sum = episodes.zero_sum_notes(entries)
    if zero_sum:
        return NoDip(zero_sum[0])
    scores = episodes.scores(entries)
    not_finite = tuple(
        own[0].iteration
        for own in evaluations
        if scores.of(own) and not math.isfinite(statistics.mean(scores.of(own)))
    )
    dip = dip_in(evaluations, scores)
    success = episodes.quick_success(entries) if scores.metric.is_return else None
    hints = _success_hints(evaluations, success)
    if dip is None:
        is_team = episodes.player is None and any(entry.agents for entry in entries)
        no_dip = wording.no_dip(scores.metric, not_finite, is_team, picked_by)
        return NoDip(" ".join([no_dip, *hints]))

    a = Side.of_evaluation(episodes, picked[dip.best], picked_by)
    b = Side.of_evaluation(episodes, picked[dip.low], picked_by)
    # Within noise, these two were picked for their luck, which all that goes with it would share.
    result = compare(a, b, selection if dip.is_clear else None)
    facts = DipFacts(
        fall=dip.fall,
        p_value=dip.p_value,
        within_noise=None if dip.p_value is None else not dip.is_clear,
        num_evaluations=dip.num_evaluations,
        num_not_finite=len(not_finite),
        not_finite_at=not_finite,
    )
    if not dip.is_clear:
        hints += _clearer_fall(evaluations, scores)
    notes = result.notes if result.success_fell and dip.is_clear else (*hints, *result.notes)
    return dataclasses.replace(result, dip=facts, notes=notes)


def _success_hints(evaluations: list[list[Entry]], success: Scores | None) -> list[str]:
    """Points to a clear fall of success, which the return need not show."""
    dip = dip_in(evaluations, success) if success else None
    if success is None or dip is None or not dip.is_clear:
        return []
    ends = [
        f"{text.figure(statistics.mean(success.of(own)), True)} at iteration {own[0].iteration}"
        for own in (evaluations[dip.best], evaluations[dip.low])
    ]
    option = shlex.join(success.metric.options)
    return [f"Success fell from {ends[0]} to {ends[1]}. To see that, add {option}."]


def _clearer_fall(evaluations: list[list[Entry]], scores: Scores) -> list[str]:
    """Points to a smaller fall that is far beyond its own noise. One wild episode can hide it."""
    usable = [own for own in evaluations if len(scores.of(own)) > 1]
    usable = [own for own in usable if np.isfinite(scores.of(own)).all()]
    if len(usable) < 2:
        return []
    samples = [scores.metric.sign * np.array(scores.of(own)) for own in usable]
    means = np.array([each.mean() for each in samples])
    variances = np.array([each.var(ddof=1) / len(each) for each in samples])
    if scores.is_share:
        variances += np.square(list(map(_unseen_noise, samples)))
    # Welch's t for each earlier evaluation against each later one, with Bonferroni's correction.
    errors = np.sqrt(variances[:, None] + variances)
    t = np.triu((means[:, None] - means) / np.where(errors > 0, errors, np.inf))
    num_pairs = len(usable) * (len(usable) - 1) / 2
    from scipy.special import stdtr  # it is slow to load, and seldom needed

    if stdtr(min(map(len, samples)) - 1, -t.max()) * num_pairs > _LEVEL_OF_HINT:
        return []
    before, after = (usable[each] for each in np.unravel_index(t.argmax(), t.shape))
    start, end = (text.rounded(statistics.mean(scores.of(own))) for own in (before, after))
    return [
        f"But the smaller change from {start} to {end} is clear. To see that, compare "
        f"iteration {before[0].iteration} with iteration {after[0].iteration}."
    ]


def dip_in(evaluations: Sequence[Sequence[Entry]], scores: Scores) -> Dip | None:
    scored = [[entry for entry in own if entry in scores.values] for own in evaluations]
    seeds = {tuple(entry.seed for entry in own) for own in scored if own}
    paired = len(seeds) == 1 and None not in seeds.pop()
    values = [[scores.metric.sign * value for value in scores.of(own)] for own in scored]
    return largest_fall(values, paired, scores.is_share)


def largest_fall(
    values: Sequence[Sequence[float]], paired: bool, is_share: bool = False
) -> Dip | None:
    """The largest fall of the mean, or None. With `paired`, each evaluation has the same starts."""
    finite = [i for i, own in enumerate(values) if math.isfinite(statistics.mean(own))]
    samples = [np.asarray(values[i], float) for i in finite]
    means = np.array([sample.mean() for sample in samples])
    falls = np.maximum.accumulate(means) - means
    if not falls.any():
        return None
    low = int(falls.argmax())
    best = low - int(means[low::-1].argmax())  # the latest of equals
    fall = float(falls[low])
    p_value = _p_value(samples, paired, is_share, fall)
    return Dip(finite[best], finite[low], fall, p_value, len(finite))


def _p_value(samples: list[np.ndarray], paired: bool, is_share: bool, fall: float) -> float | None:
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
    if is_share:
        factor = np.vstack([factor, np.diag(list(map(_unseen_noise, samples)))])
    curves = generator.standard_normal((_NUM_DRAWS, len(factor))) @ factor
    # As in a t-test, since the noise is itself estimated.
    curves /= np.sqrt(generator.chisquare(fewest - 1, (_NUM_DRAWS, 1)) / (fewest - 1))
    largest = (np.maximum.accumulate(curves, axis=1) - curves).max(axis=1)
    return float((1 + (largest >= fall).sum()) / (1 + _NUM_DRAWS))


def _unseen_noise(flags: np.ndarray) -> float:
    """What Agresti and Coull add to a share's standard error, which at 100% would be 0."""
    count = len(flags)
    share = (np.abs(flags).sum() + 2) / (count + 4)
    adjusted = share * (1 - share) / (count + 4)
    return math.sqrt(max(0, adjusted - flags.var(ddof=1) / count))
