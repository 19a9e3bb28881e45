"""What the learner did between two iterations of one run."""

import math

import numpy as np

from rllib_tools.analysis.compare.result import LearnerMove
from rllib_tools.analysis.compare.sides import Side
from rllib_tools.runs.iterations import Column, Iterations

# The learner's figures, each under the first of its names that a run has.
_QUANTITIES = {
    "learning rate": ("learning_rate",),
    "critic's learning rate": ("critic_learning_rate",),
    "alpha's learning rate": ("alpha_learning_rate",),
    "KL": ("kl",),
    "entropy": ("entropy",),
    "value loss": ("value_loss_unclipped", "value_loss"),
}
# These span orders of magnitude, so they are judged by the factor by which they move.
_BY_FACTOR = ("KL", "value loss")
# A move counts if it is so many times as large as three quarters of the run's other moves.
_TIMES_USUAL = 5
_MIN_OTHER_MOVES = 4
# A quantity that never moves has no usual move, and a change in its last digits is not news.
_MIN_RELATIVE_MOVE = 0.05


def between(a: Side, b: Side) -> tuple[tuple[LearnerMove, ...], tuple[int, ...]]:
    is_one_run = a.episodes is b.episodes and list(a.group.runs) == list(b.group.runs)
    if not is_one_run or len(a.group.runs) > 1 or a.iteration is None or b.iteration is None:
        return (), ()
    earlier, later = sorted((a, b), key=lambda side: side.iteration or 0)
    first, last = earlier.iteration or 0, later.iteration or 0
    run = a.episodes.runs.of(later.entries[0])
    iterations = run.read().iterations
    restores = {each - 1 for each in iterations.restores if first < each <= last}
    restores.update(
        entry.resumed_from
        for entry in run.episodes
        if first < (entry.iteration or 0) <= last
        and entry.resumed_from
        and (entry.resumed_at or "") > (earlier.entries[0].written_at or "")
    )
    return unusual_moves(iterations, iterations.modules, (first, last)), tuple(sorted(restores))


def unusual_moves(
    iterations: Iterations, modules: list[str], span: tuple[int, int]
) -> tuple[LearnerMove, ...]:
    """For each quantity, the first move within a span that is far larger than its usual ones."""
    moves = []
    for module in modules:
        for name, names in _QUANTITIES.items():
            # RLlib reports a learning rate after it has set it for the next iteration.
            start = span[0] - 1 if name.endswith("learning rate") else span[0]
            columns = (iterations.column(f"learner/{module}/{each}") for each in names)
            column = next((each for each in columns if len(each.values) > 1), None)
            at = column and first_unusual_move(column, (start, span[1]), name in _BY_FACTOR)
            if column is not None and isinstance(at, int):
                before, after = column.values[at : at + 2].tolist()
                iteration = int(column.iterations[at + 1])
                moves.append(LearnerMove(name, module, iteration, before, after))
    return tuple(sorted(moves, key=lambda move: move.iteration))


def first_unusual_move(column: Column, span: tuple[int, int], by_factor: bool) -> int | None:
    """The position in a column of the value before such a move, if the span has one."""
    values, ends = column.values, column.iterations[1:]
    with np.errstate(all="ignore"):
        levels = np.log(np.abs(values) + 1e-12) if by_factor else values
        moves = np.abs(np.diff(levels))
        is_noticeable = np.abs(np.diff(values)) >= _MIN_RELATIVE_MOVE * np.abs(values[:-1])
    inside = (ends > span[0]) & (ends <= span[1])
    finite = np.isfinite(moves)
    others = moves[finite & ~inside]
    if len(others) < _MIN_OTHER_MOVES:  # the span is most of the run
        others = moves[finite]
    usual = np.quantile(others, 0.75) if len(others) >= _MIN_OTHER_MOVES else math.inf
    unusual = np.flatnonzero(inside & is_noticeable & (moves > _TIMES_USUAL * usual))
    return int(unusual[0]) if len(unusual) else None
