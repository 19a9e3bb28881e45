"""Judges episodes by a condition."""

import functools
import itertools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.subjects import Subjects, Values, selection_for
from rllib_tools.analysis.query.where.syntax import Comparison, ConditionError, Name, Node
from rllib_tools.support.checks import suggestion

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Matches(NamedTuple):
    """For each episode, whether it holds, and the step by which it did. That is NaN if none."""

    holds: np.ndarray
    steps: np.ndarray


class Condition:
    """It remembers which names it has met, so make one for each search.

    Attributes:
        selection: The series that it needs, or None if entries are enough.
    """

    def __init__(self, text: str) -> None:
        self._tree = syntax.parse(text)
        self.text = " ".join(text.splitlines()).strip()
        self._unjudged = syntax.comparisons(self._tree)
        self.names = [name for each in self._unjudged for name in _names(each)]
        self.selection = selection_for(self.names)
        self._met: set[Name] = set()

    @property
    def is_understood(self) -> bool:
        """Whether each comparison has had values to compare."""
        return not self._unjudged

    def judge(self, subjects: Subjects) -> Matches:
        return self._judge(self._tree, subjects)

    def mistake(self, known: Iterable[str]) -> ConditionError:
        """Why a comparison has had no values, given the names that there are."""
        comparison, known = self._unjudged[0], list(known)
        for name in _names(comparison):
            if name not in self._met and name.text not in known:
                problem = f"No episode has {name.text!r}. {suggestion(name.text, known)}"
                return ConditionError(self.text, name.place, problem)
        problem = "This mixes text with numbers. Text goes in quotes, and has only first and last."
        return ConditionError(self.text, comparison.place, problem)

    def _judge(self, node: Node, subjects: Subjects) -> Matches:
        if isinstance(node, Comparison):
            return self._compare(node, subjects)
        parts = [self._judge(part, subjects) for part in node.parts]
        each, steps = np.array([p.holds for p in parts]), np.array([p.steps for p in parts])
        if node.word == "not":
            return Matches(~each[0], np.full(len(subjects), np.nan))
        if node.word == "or":
            return Matches(np.logical_or.reduce(each), np.fmin.reduce(steps))
        holds = np.logical_and.reduce(each)
        return Matches(holds, np.where(holds, np.fmax.reduce(steps), np.nan))

    def _compare(self, node: Comparison, subjects: Subjects) -> Matches:
        holds, steps = np.zeros(len(subjects), bool), np.full(len(subjects), np.nan)
        choices: list[list[Any]] = [
            subjects.read(each) if isinstance(each, Name) else [each] for each in node.operands
        ]
        self._met.update(
            each
            for each, own in zip(node.operands, choices, strict=True)
            if own
            if isinstance(each, Name)
        )
        for operands in itertools.product(*choices):
            if len({_is_text(each) for each in operands}) > 1:
                continue
            if node in self._unjudged:
                self._unjudged.remove(node)
            owners, at = _where_true(operands, node.signs, subjects)
            holds[owners] = True
            if at is not None:
                np.fmin.at(steps, owners, at)
        return Matches(holds, steps)


def _names(comparison: Comparison) -> list[Name]:
    return [each for each in comparison.operands if isinstance(each, Name)]


def _is_text(operand: Values | str | float) -> bool:
    return operand.is_text if isinstance(operand, Values) else isinstance(operand, str)


def _where_true(
    operands: tuple[Any, ...], signs: tuple[str, ...], subjects: Subjects
) -> tuple[np.ndarray, np.ndarray | None]:
    """The episodes in which a comparison holds, once for each step at which it does."""
    given = [each for each in operands if isinstance(each, Values)]
    batch, owners, steps = subjects.batch, np.arange(len(subjects)), None
    if by_step := [each.at for each in given if each.by_step]:
        assert batch is not None
        steps = functools.reduce(np.intersect1d, by_step)
        owners = batch.owners(steps)
    kept = np.ones(len(owners), bool)
    for each in given:
        if not each.by_step:
            kept &= np.isin(owners, each.at)
    owners, steps = owners[kept], None if steps is None else steps[kept]

    def aligned(each: Any) -> Any:
        if not isinstance(each, Values):
            return each
        wanted = owners if steps is None or not each.by_step else steps
        return each.values[np.searchsorted(each.at, wanted)]

    pairs = zip(signs, itertools.pairwise(map(aligned, operands)), strict=True)
    true = np.all([np.broadcast_to(_holds(sign, *pair), len(owners)) for sign, pair in pairs], 0)
    if steps is None or batch is None:
        return owners[true], None
    return owners[true], steps[true] - batch.starts[owners[true]]


def _holds(sign: str, left: Any, right: Any) -> Any:
    with np.errstate(invalid="ignore"):
        if sign in _ORDERS:
            return _ORDERS[sign](left, right)
        # So that `== nan` finds a NaN.
        equal = (left == right) | ((left != left) & (right != right))
    return equal if sign == "==" else np.logical_not(equal)
