"""What the learner did between two evaluations of one run."""

import math

import numpy as np

from rllib_tools.analysis.compare.result import LearnerMove
from rllib_tools.analysis.compare.sides import Side
from rllib_tools.analysis.query.results import read_results

# For each quantity, its keys in a module's results. The first that the run has is taken.
_KEYS = {
    "learning rate": ("default_optimizer_learning_rate",),
    "KL": ("mean_kl_loss",),
    "entropy": ("entropy",),
    "value loss": ("vf_loss_unclipped", "vf_loss", "qf_loss"),
}
# These span orders of magnitude, so they are judged by the factor by which they move.
_BY_FACTOR = ("KL", "value loss")
# A move counts if it is so many times as large as three quarters of the run's other moves.
_TIMES_USUAL = 5
_MIN_OTHER_MOVES = 4
# A quantity that never moves has no usual move, and a change in its last digits is not news.
_MIN_RELATIVE_MOVE = 0.05


def restores_between(a: Side, b: Side) -> tuple[int, ...]:
    """The iterations from which training went on after a restore, between two of one run."""
    span = _span(a, b)
    if span is None:
        return ()
    first, last = span
    trial = a.group.name
    earlier = a if a.iteration == first else b
    found = {
        entry.resumed_at: entry.resumed_from
        for entry in a.episodes.stored
        if a.episodes.trial_of(entry) == trial
        and first < (entry.iteration or 0) <= last
        and entry.resumed_from
        and (entry.resumed_at or "") > (earlier.entries[0].written_at or "")
    }
    return tuple(found.values())


def moves_between(a: Side, b: Side) -> tuple[LearnerMove, ...]:
    """For each quantity, the first move between the two that is far larger than its usual ones."""
    span = _span(a, b)
    if span is None:
        return ()
    paths = [f"learners/*/{key}" for keys in _KEYS.values() for key in keys]
    curves: dict[str, dict[int, float]] = {}
    for iteration, numbers in read_results(b.entries[0], paths).items():
        for path, value in numbers.items():
            curves.setdefault(path, {})[iteration] = value
    moves = []
    for module in dict.fromkeys(path.split("/")[1] for path in curves):
        for name, keys in _KEYS.items():
            own = (curves.get(f"learners/{module}/{key}") for key in keys)
            curve = next(filter(None, own), {})
            position = first_unusual_move(curve, span, by_factor=name in _BY_FACTOR)
            if position is not None:
                (_, before), (iteration, after) = list(curve.items())[position : position + 2]
                moves.append(LearnerMove(name, module, iteration, before, after))
    return tuple(sorted(moves, key=lambda move: move.iteration))


def first_unusual_move(
    curve: dict[int, float], span: tuple[int, int], by_factor: bool
) -> int | None:
    """The position in a curve of the value before such a move, if the span has one."""
    values = np.array(list(curve.values()))
    with np.errstate(all="ignore"):
        levels = np.log(np.abs(values) + 1e-12) if by_factor else values
        moves = np.abs(np.diff(levels))
        is_noticeable = np.abs(np.diff(values)) >= _MIN_RELATIVE_MOVE * np.abs(values[:-1])
    ends = np.array(list(curve))[1:]
    inside = (ends > span[0]) & (ends <= span[1])
    finite = np.isfinite(moves)
    others = moves[finite & ~inside]
    if len(others) < _MIN_OTHER_MOVES:  # the span is most of the run
        others = moves[finite]
    usual = np.quantile(others, 0.75) if len(others) >= _MIN_OTHER_MOVES else math.inf
    unusual = np.flatnonzero(inside & is_noticeable & (moves > _TIMES_USUAL * usual))
    return int(unusual[0]) if len(unusual) else None


def _span(a: Side, b: Side) -> tuple[int, int] | None:
    """The earlier and the later iteration, if the sides are two evaluations of one run."""
    is_one_run = a.episodes is b.episodes and list(a.group.runs) == list(b.group.runs)
    if not is_one_run or len(a.group.runs) > 1 or a.iteration is None or b.iteration is None:
        return None
    return min(a.iteration, b.iteration), max(a.iteration, b.iteration)
