"""Parses a condition or a metric into a small tree."""

import ast
import dataclasses
import functools
import math
import re
from dataclasses import dataclass, field
from typing import TypeAlias

from rllib_tools.episodes.episode import ENDINGS, SUMMARY_TABLE
from rllib_tools.episodes.incidents import REASONS
from rllib_tools.episodes.naming import FIELD_OF
from rllib_tools.episodes.series.joined import STATISTICS
from rllib_tools.support.arguments import suggestion

MAX_LENGTH = 2000
FIELDS = tuple(field.name for field in SUMMARY_TABLE if field.kind is not dict)
# With an agent's name after them, these are fields of its summary.
OF_AGENTS = ("return/", "ending/")
_FUNCTIONS = (*STATISTICS, "abs", "share")
CHOICES = {"ending": ENDINGS, "incident": REASONS, "source": ("train", "evaluation")}
_ALIASES = {"return": "episode_return", "reward": "reward/step"}
_WORDS = {"true": 1, "false": 0, "nan": math.nan, "inf": math.inf}
_KEYWORDS = ("and", "or", "not", "in")
_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_TOKEN = re.compile(
    r"""
      (?P<text> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<number> \.?[0-9](?:[eE][-+]|[\w.])* )
    | (?P<name> `[^`]+` | [\w*?][\w*?/.%\[\]-]* )
    | (?P<space> \s )
    | (?P<other> [^-+<>=!()] )
    """,
    re.VERBOSE | re.DOTALL,
)
_GRAMMAR = "Write comparisons such as info/speed > 3, joined by and, or, not and brackets"


class ConditionError(ValueError):
    def __init__(self, text: str, place: int, problem: str) -> None:
        marked = f"{text[:place]}\N{BLACK RIGHT-POINTING TRIANGLE}{text[place:]}"
        on_one_line = re.sub(r"\s", " ", marked)
        super().__init__(f"At character {place + 1} of `{on_one_line}`: {problem}")


class UnknownNameError(ConditionError):
    """A condition has a name that none of the episodes at hand has."""


@dataclass(frozen=True)
class Name:
    """A summary field, one of an agent, or a pattern of series, with the functions around it."""

    text: str
    statistic: str | None = None  # such as "max", which turns a series into one value an episode
    place: int = field(default=0, compare=False)
    is_quoted: bool = False  # it stands in backticks, where `?` and `[` mean themselves
    abs_of_values: bool = False  # as in `abs(obs/0)` and `max(abs(obs/0))`
    abs_of_statistic: bool = False  # as in `abs(max(obs/0))`

    @property
    def is_series(self) -> bool:
        return self.text not in FIELDS and not self.text.startswith(OF_AGENTS)

    @property
    def is_by_step(self) -> bool:
        """Whether it is a series with no statistic around it."""
        return self.is_series and self.statistic is None


@dataclass(frozen=True)
class Share:
    """`share(condition)`: the share of an episode's steps at which the condition holds."""

    condition: "Node"


Operand: TypeAlias = Name | Share | str | float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Operands with a sign between each two, as in `0 < obs/2 < 1` or `"hot" in info/state`."""

    operands: tuple[Operand, ...]
    signs: tuple[str, ...]
    place: int
    end: int | None

    @property
    def names(self) -> list[Name]:
        return [each for each in self.operands if isinstance(each, Name)]


@dataclass(frozen=True)
class Junction:
    word: str
    parts: tuple["Comparison | Junction", ...]


Node: TypeAlias = Comparison | Junction


@functools.lru_cache
def parse(text: str) -> Node:
    """Parses a condition. A value by itself stands for `value != 0`."""
    parser = _Parser(text)
    try:
        return parser.condition(parser.tree())
    except (RecursionError, MemoryError):
        raise ConditionError(parser.text, 0, "It is nested too deeply.") from None


@functools.lru_cache
def lone_value(text: str) -> Name | Share | None:
    """Parses a text such as `length` or `max(info/speed)`. None if it compares something."""
    parser = _Parser(text)
    tree = parser.tree()
    return parser.value(tree) if isinstance(tree, ast.Name | ast.Call) else None


def can_quote(name: str) -> bool:
    return name.isprintable() and "`" not in name and len(name) < MAX_LENGTH / 2


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w/.%-]+", name) else f"`{name}`"


def comparisons(node: Node) -> list[Comparison]:
    """All comparisons in a condition. Those within a `share` come before the one that holds it."""
    if isinstance(node, Junction):
        return [each for part in node.parts for each in comparisons(part)]
    shares = [each for each in node.operands if isinstance(each, Share)]
    return [*(inner for share in shares for inner in comparisons(share.condition)), node]


def on_steps(node: Node) -> list[Comparison]:
    """The comparisons that one step is enough to meet. Under `not`, one is about all steps."""
    if isinstance(node, Junction):
        parts = () if node.word == "not" else node.parts
        return [comparison for part in parts for comparison in on_steps(part)]
    return [node] if any(name.is_by_step for name in node.names) else []


def spell_both_meanings(text: str, comparison: Comparison) -> str:
    """Says how to write a comparison of a condition so that it asks for every step, or for some."""
    rule = text.strip()[comparison.place : comparison.end]
    every, some = f"share({rule}) == 1", f"share({rule}) > 0"
    match comparison.operands, comparison.signs:
        case (Name(), float() | int()), ("<" | "<=" | ">" | ">=" as sign,):
            # Unlike a share, these also suit a series that only some steps have.
            series, _, limit = (part.strip() for part in rule.rpartition(sign))
            worst, best = ("max", "min") if sign.startswith("<") else ("min", "max")
            every, some = (f"{each}({series}) {sign} {limit}" for each in (worst, best))
    return f"For every step, write `{every}`. For some step, write `{some}`."


class _Parser:
    """Reads a condition with Python's parser, and never runs it.

    That parser gets the text with each name, number and quote blanked to an identifier of equal
    length, so that a node's columns lead back to what the user wrote.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"A condition can have {MAX_LENGTH:,} characters at most.")
        self.text = text.strip()

    def tree(self) -> ast.expr:
        blanked = _TOKEN.sub(self._blank, self.text)
        lone_equals = re.search(r"(?<![<>=!])=(?!=)", blanked)
        if lone_equals:
            raise ConditionError(self.text, lone_equals.start(), "Write ==, <= or >=.")
        try:
            return ast.parse(blanked, mode="eval").body
        except SyntaxError as error:
            place = error.offset - 1 if error.offset else len(self.text)
            raise ConditionError(self.text, place, f"{_GRAMMAR}.") from None

    def _blank(self, token: re.Match[str]) -> str:
        if token["space"]:
            return " "
        if token["other"]:
            problem = f"{_GRAMMAR}. Put a name with odd characters in backticks."
            if token[0] in "\"'`":
                problem = "This quote is not closed."
            raise ConditionError(self.text, token.start(), problem)
        if token["number"] and not _is_number(token[0]):
            raise ConditionError(self.text, token.start(), "This is not a number.")
        if token["number"] and math.isinf(float(token[0])):
            problem = "This number is too large. For infinity, write inf."
            raise ConditionError(self.text, token.start(), problem)
        word = token[0].lower()
        return word if word in _KEYWORDS else "x" * len(token[0])

    def condition(self, node: ast.expr) -> Node:
        match node:
            case ast.BoolOp(op, values):
                word = "and" if isinstance(op, ast.And) else "or"
                return Junction(word, tuple(map(self.condition, values)))
            case ast.UnaryOp(ast.Not(), operand):
                return Junction("not", (self.condition(operand),))
            case ast.Compare(left, [ast.In()], [right]):
                return self._containment(left, right)
            case ast.Compare(left, [ast.NotIn()], [right]):
                return Junction("not", (self._containment(left, right),))
            case ast.Compare(left, ops, rest) if all(type(op) in _SIGNS for op in ops):
                signs = tuple(_SIGNS[type(op)] for op in ops)
                return self._comparison([left, *rest], signs)
        return Comparison((self.value(node), 0), ("!=",), node.col_offset, node.end_col_offset)

    def _containment(self, left: ast.expr, right: ast.expr) -> Comparison:
        part, whole = self._operand(left), self._operand(right)
        if not isinstance(part, str) or not isinstance(whole, Name):
            raise self._error(left, 'Write `in` as "text" in info/key.')
        return Comparison((part, whole), ("in",), left.col_offset, right.end_col_offset)

    def _comparison(self, nodes: list[ast.expr], signs: tuple[str, ...]) -> Comparison:
        operands = tuple(map(self._operand, nodes))
        values = [each for each in operands if isinstance(each, Name | Share)]
        if not values:
            raise self._error(nodes[0], "Compare a field or a series, such as info/speed.")
        first = values[0]
        if isinstance(first, Name) and (choices := CHOICES.get(first.text.partition("/")[0])):
            for node, operand in zip(nodes, operands, strict=True):
                if isinstance(operand, str) and operand not in choices:
                    problem = f"No {first.text} is {operand!r}. {suggestion(operand, choices)}"
                    raise self._error(node, problem)
        return Comparison(operands, signs, nodes[0].col_offset, nodes[-1].end_col_offset)

    def _operand(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            number = self._operand(node.operand)
            if isinstance(number, Name | Share | str):
                raise self._error(node, "Only a number can have a sign.")
            return -number if isinstance(node.op, ast.USub) else number
        if isinstance(node, ast.Name):
            source = self._source(node)
            if source[0] in "\"'":
                return re.sub(r"""\\([\\"'])""", r"\1", source[1:-1])
            if source.lower() in _WORDS:
                return _WORDS[source.lower()]
            if _is_number(source):
                return int(source) if re.fullmatch(r"[\d_]+", source) else float(source)
        return self.value(node)

    def value(self, node: ast.expr) -> Name | Share:
        match node:
            case ast.Call(ast.Name() as function, [argument], []):
                return self._call(node, self._source(function), argument)
            case ast.Name():
                return self._name(node)
        raise self._error(node, f"{_GRAMMAR}.")

    def _call(self, node: ast.expr, function: str, argument: ast.expr) -> Name | Share:
        if function not in _FUNCTIONS:
            known = suggestion(function, _FUNCTIONS)
            raise self._error(node, f"There is no function {function!r}. {known}")
        if function == "share":
            return self._share(argument)
        if isinstance(argument, ast.Compare | ast.BoolOp):
            problem = "This is a condition. For the share of steps that meet it, write share(...)."
            raise self._error(argument, problem)
        name = self.value(argument)
        if isinstance(name, Share):
            raise self._error(argument, "An episode has one share. Compare that.")
        if function == "abs" and name.statistic:
            return dataclasses.replace(name, abs_of_statistic=True)
        if function == "abs":
            return dataclasses.replace(name, abs_of_values=True)
        if name.statistic or not name.is_series:
            what = self._source(argument)
            raise self._error(argument, f"An episode has one {what}. Compare that.")
        return dataclasses.replace(name, statistic=function)

    def _share(self, argument: ast.expr) -> Share:
        condition = self.condition(argument)
        if not any(name.is_by_step for part in comparisons(condition) for name in part.names):
            problem = "share(...) takes a condition on steps, such as info/speed > 3."
            raise self._error(argument, problem)
        return Share(condition)

    def _name(self, node: ast.expr) -> Name:
        source = self._source(node)
        text = source.strip("`")
        name = Name(_ALIASES.get(text, text), place=node.col_offset, is_quoted=text != source)
        head = name.text.split("/")[0]
        is_pattern = re.search(r"[*?\[]", head) is not None
        if name.is_series and head not in FIELD_OF and not is_pattern:
            known = suggestion(text, [*FIELDS, f"info/{text}"])
            raise self._error(node, f"There is no field {text!r}. {known} Text goes in quotes.")
        return name

    def _source(self, node: ast.expr) -> str:
        return self.text[node.col_offset : node.end_col_offset]

    def _error(self, node: ast.expr, problem: str) -> ConditionError:
        return ConditionError(self.text, node.col_offset, problem)


def _is_number(text: str) -> bool:
    return re.fullmatch(r"([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text) is not None
