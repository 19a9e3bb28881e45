"""Judges episodes by a condition."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rllib_tools.analysis.query.where import syntax
from rllib_tools.analysis.query.where.subjects import Subjects, Values, selection_for
from rllib_tools.analysis.query.where.syntax import (
    Comparison,
    ConditionError,
    Name,
    Node,
    Operand,
    Share,
    UnknownNameError,
)
from rllib_tools.support.arguments import suggestion

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# From here on every float32 is a whole number, and is shown with all its digits.
_FLOAT32_IS_WHOLE = 2**23


class Matches(NamedTuple):
    """For each episode, whether it meets a condition, and the step by which it did, or NaN."""

    holds: np.ndarray
    steps: np.ndarray


class Condition:
    """A parsed condition. It remembers which names it has met, so make one for each search."""

    def __init__(self, text: str) -> None:
        self._tree = syntax.parse(text)
        self.text = text.strip()
        self._unjudged = syntax.comparisons(self._tree)
        self.names = [name for each in self._unjudged for name in each.names]  # in the text's order
        self.selection = selection_for(self.names)  # None if entries are enough
        self._met: set[Name] = set()

    @property
    def is_understood(self) -> bool:
        """Whether each comparison has had values to compare."""
        return not self._unjudged

    def judge(self, subjects: Subjects) -> Matches:
        return self._judge(self._tree, subjects)

    def series_that_hold(self, subjects: Subjects) -> Iterator[str]:
        """Yields the series of which some comparison is true."""
        for node in syntax.comparisons(self._tree):
            for operands in self._combinations(node, subjects):
                if len(_where_true(operands, node.signs, subjects)[0]):
                    yield from (e.name for e in operands if isinstance(e, Values) and e.by_step)

    def doubts(self, subjects: Subjects) -> list[Comparison]:
        """The comparisons by which an episode meets the condition at some steps, but not all.

        A user who wrote `info/speed < 2` may have meant every step.
        """
        meets = self.judge(subjects).holds
        partly = {each: self._holds_in_part(each, subjects) for each in syntax.on_steps(self._tree)}

        def at_every_step(node: Node) -> np.ndarray:
            if node in partly:
                return np.asarray(self._compare(node, subjects).holds & ~partly[node])
            if isinstance(node, Comparison) or node.word == "not":
                return self._judge(node, subjects).holds
            return _joined(node.word, list(map(at_every_step, node.parts)))

        differs = meets & ~at_every_step(self._tree)
        return [each for each, in_part in partly.items() if (in_part & differs).any()]

    def _holds_in_part(self, node: Comparison, subjects: Subjects) -> np.ndarray:
        """Whether a comparison is false at some step of each episode, and is no event there.

        An event is a flag that starts at 0, such as success, and nobody means that of every step.
        """
        in_part = np.zeros(len(subjects), bool)
        for operands in self._combinations(node, subjects):
            owners, rows = _where_all_have_values(operands, subjects)
            _, true_rows = _where_true(operands, node.signs, subjects)
            assert rows is not None and true_rows is not None
            is_true = np.isin(rows, true_rows)
            if _is_raised_flag(operands, rows, is_true):
                _, firsts = np.unique(owners, return_index=True)
                is_true |= ~np.isin(owners, owners[firsts[is_true[firsts]]])
            in_part[owners[~is_true]] = True
        return in_part

    def values(self, operand: Name | Share, subjects: Subjects) -> list[Values]:
        if isinstance(operand, Share):
            return [self._share(operand, subjects)]
        found = subjects.read(operand)
        if found:
            self._met.add(operand)
        return found

    def learn_from(self, copy: "Condition") -> None:
        """Takes over what a copy has met, as one in another process."""
        still_unjudged = {comparison.place for comparison in copy._unjudged}
        self._unjudged = [each for each in self._unjudged if each.place in still_unjudged]
        self._met |= copy._met

    def mistake(self, known: Iterable[str]) -> ConditionError:
        """Says why a comparison has had no values, given the names that there are."""
        comparison, known = self._unjudged[0], list(known)
        for name in comparison.names:
            if name not in self._met and name.text not in known:
                problem = f"No episode has {name.text!r}. {suggestion(name.text, known)}"
                return UnknownNameError(self.text, name.place, problem)
        problem = "This mixes text with numbers. Text goes in quotes, and has only first and last."
        return ConditionError(self.text, comparison.place, problem)

    def _judge(self, node: Node, subjects: Subjects) -> Matches:
        if isinstance(node, Comparison):
            return self._compare(node, subjects)
        parts = [self._judge(part, subjects) for part in node.parts]
        holds = _joined(node.word, [part.holds for part in parts])
        steps = np.array([part.steps for part in parts])
        if node.word == "not":
            return Matches(holds, np.full(len(subjects), np.nan))
        if node.word == "or":
            return Matches(holds, np.fmin.reduce(steps))
        return Matches(holds, np.where(holds, np.fmax.reduce(steps), np.nan))

    def _compare(self, node: Comparison, subjects: Subjects) -> Matches:
        holds = np.zeros(len(subjects), bool)
        first_steps = np.full(len(subjects), np.nan)
        for owners, rows in self._hits(node, subjects):
            holds[owners] = True
            if rows is not None and subjects.batch is not None:
                np.fmin.at(first_steps, owners, rows - subjects.batch.starts[owners])
        return Matches(holds, first_steps)

    def _share(self, share: Share, subjects: Subjects) -> Values:
        """The reset is not a step, and an episode without steps has no share."""
        assert subjects.batch is not None
        starts = subjects.batch.starts
        holds = self._by_step(share.condition, subjects)
        holds[starts[:-1]] = False
        counts = np.add.reduceat(holds.astype(float), starts[:-1])
        lengths = np.diff(starts) - 1
        owners = np.flatnonzero(lengths)
        return Values("share", owners, counts[owners] / lengths[owners], is_text=False)

    def _by_step(self, node: Node, subjects: Subjects) -> np.ndarray:
        assert subjects.batch is not None
        if not isinstance(node, Comparison):
            return _joined(node.word, [self._by_step(part, subjects) for part in node.parts])
        holds = np.zeros(subjects.batch.num_rows, bool)
        for owners, rows in self._hits(node, subjects):
            if rows is None:
                holds |= np.isin(subjects.batch.owners(np.arange(len(holds))), owners)
            else:
                holds[rows] = True
        return holds

    def _hits(
        self, node: Comparison, subjects: Subjects
    ) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """Yields where a comparison is true, for each series that its patterns match."""
        for operands in self._combinations(node, subjects):
            is_assumed = any(isinstance(each, Values) and each.is_assumed for each in operands)
            if node in self._unjudged and not is_assumed:
                self._unjudged.remove(node)
            yield _where_true(operands, node.signs, subjects)

    def _combinations(self, node: Comparison, subjects: Subjects) -> Iterator[tuple[Any, ...]]:
        """Yields the operands for each series that they match, unless text would meet numbers."""
        choices = [self._choices(operand, subjects) for operand in node.operands]
        for operands in itertools.product(*choices):
            kinds = {e.is_text if isinstance(e, Values) else isinstance(e, str) for e in operands}
            if len(kinds) == 1:
                yield operands

    def _choices(self, operand: Operand, subjects: Subjects) -> list[Any]:
        if not isinstance(operand, Name | Share):
            return [operand]
        found = self.values(operand, subjects)
        is_success = isinstance(operand, Name) and operand.text == "success"
        return subjects.success() if is_success else found


def _is_raised_flag(operands: tuple[Any, ...], rows: np.ndarray, is_true: np.ndarray) -> bool:
    """Whether a comparison is true at just those rows at which its one series is 1 and not 0."""
    series = [each for each in operands if isinstance(each, Values)]
    if len(series) > 1 or series[0].is_text:
        return False
    return bool((series[0].values[np.searchsorted(series[0].at, rows)] == is_true).all())


def _joined(word: str, parts: list[np.ndarray]) -> np.ndarray:
    if word == "not":
        return ~parts[0]
    join = np.logical_or if word == "or" else np.logical_and
    return np.asarray(join.reduce(parts))


def _where_true(
    operands: tuple[Any, ...], signs: tuple[str, ...], subjects: Subjects
) -> tuple[np.ndarray, np.ndarray | None]:
    """The episodes in which a comparison holds. If it is on steps, also each one's row."""
    owners, rows = _where_all_have_values(operands, subjects)

    def aligned(each: Any) -> Any:
        if not isinstance(each, Values):
            return each
        wanted = rows if each.by_step and rows is not None else owners
        return each.values[np.searchsorted(each.at, wanted)]

    true = np.ones(len(owners), bool)
    for sign, (left, right) in zip(signs, itertools.pairwise(map(aligned, operands)), strict=True):
        true &= np.asarray(_holds(sign, left, right), bool)
    return owners[true], None if rows is None else rows[true]


def _where_all_have_values(
    operands: tuple[Any, ...], subjects: Subjects
) -> tuple[np.ndarray, np.ndarray | None]:
    given = [each for each in operands if isinstance(each, Values)]
    by_step = [each.at for each in given if each.by_step]
    owners, rows = np.arange(len(subjects)), None
    if by_step:
        assert subjects.batch is not None
        rows = functools.reduce(np.intersect1d, by_step)
        owners = subjects.batch.owners(rows)
    kept = np.ones(len(owners), bool)
    for each in given:
        if not each.by_step:
            kept &= np.isin(owners, each.at)
    return owners[kept], None if rows is None else rows[kept]


def _holds(sign: str, left: Any, right: Any) -> Any:
    if sign == "in":
        return [left in text for text in right]
    left, right = _as_stored(left, beside=right), _as_stored(right, beside=left)
    with np.errstate(invalid="ignore"):
        if sign in _ORDERS:
            return _ORDERS[sign](left, right)
        # So that `== nan` finds a NaN.
        equal = (left == right) | ((left != left) & (right != right))
    return equal if sign == "==" else np.logical_not(equal)


def _as_stored(number: Any, beside: Any) -> Any:
    """Makes the 1.29 that a user wrote equal to a float32 1.29, which is 1.28999996."""
    if not isinstance(number, float) or not isinstance(beside, np.ndarray):
        return number
    if not abs(number) < _FLOAT32_IS_WHOLE:
        return number
    single = np.float32(number)
    if float(str(single)) != number:  # no float32 is shown with these digits
        return number
    return np.where(beside == float(single), float(single), number)
