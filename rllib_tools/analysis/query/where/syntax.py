"""Parses a condition into a small tree."""

import ast
import math
import re
from dataclasses import dataclass, field
from typing import TypeAlias

from rllib_tools.episodes.episode import ENDINGS, SUMMARY_TABLE
from rllib_tools.episodes.incidents import REASONS
from rllib_tools.episodes.naming import FIELD_OF
from rllib_tools.episodes.series.joined import STATISTICS
from rllib_tools.support.checks import suggestion

MAX_LENGTH = 2000
FIELDS = tuple(field.name for field in SUMMARY_TABLE if field.kind is not dict)
_CHOICES = {"ending": ENDINGS, "incident": REASONS, "source": ("train", "evaluation")}
_ALIASES = {"return": "episode_return", "reward": "reward/step"}
_WORDS = {"true": 1, "false": 0, "nan": math.nan, "inf": math.inf}
_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?P<number>\.?[0-9](?:[eE][-+]|[\w.])*)"""
    r"|`[^`]+`|[\w*?][\w*?/.%\[\]-]*|(?P<other>[^-+<>=!()\s])"
)
_GRAMMAR = "Write comparisons such as info/speed > 3, joined by and, or, not and brackets"


class ConditionError(ValueError):
    def __init__(self, text: str, place: int, problem: str) -> None:
        marked = f"{text[:place]}\N{BLACK RIGHT-POINTING TRIANGLE}{text[place:]}"
        super().__init__(f"At character {place + 1} of `{marked}`: {problem}")


@dataclass(frozen=True)
class Name:
    """A summary field, `return/<agent>` or a pattern of series, and the statistic taken of it."""

    text: str
    statistic: str | None = None
    place: int = field(default=0, compare=False)

    @property
    def is_series(self) -> bool:
        return self.text not in FIELDS and not self.text.startswith("return/")


Operand: TypeAlias = Name | str | float


@dataclass(frozen=True, eq=False)
class Comparison:
    operands: tuple[Operand, ...]
    signs: tuple[str, ...]
    place: int


@dataclass(frozen=True)
class Junction:
    word: str
    parts: tuple["Comparison | Junction", ...]


Node: TypeAlias = Comparison | Junction


def parse(text: str) -> Node:
    parser = _Parser(text)
    try:
        return parser.condition(parser.tree())
    except (RecursionError, MemoryError):
        raise ConditionError(parser.text, 0, "It is nested too deeply.") from None


def lone_name(text: str) -> Name | None:
    """If the text is a name or a statistic of one, and compares nothing."""
    parser = _Parser(text)
    tree = parser.tree()
    return parser.name(tree) if isinstance(tree, ast.Name | ast.Call) else None


def can_quote(name: str) -> bool:
    return name.isprintable() and "`" not in name and len(name) < MAX_LENGTH / 2


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w/.%-]+", name) else f"`{name}`"


def comparisons(node: Node) -> list[Comparison]:
    if isinstance(node, Comparison):
        return [node]
    return [each for part in node.parts for each in comparisons(part)]


class _Parser:
    """Python's parser gets the text with each name blanked to an identifier of equal length."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"A condition can have {MAX_LENGTH:,} characters at most.")
        self.text = re.sub(r"\s", " ", text).strip()

    def tree(self) -> ast.expr:
        blanked = _TOKEN.sub(self._blank, self.text)
        if lone := re.search(r"(?<![<>=!])=(?!=)", blanked):
            raise ConditionError(self.text, lone.start(), "Write ==, <= or >=.")
        try:
            return ast.parse(blanked, mode="eval").body
        except SyntaxError as error:
            place = error.offset - 1 if error.offset else len(self.text)
            raise ConditionError(self.text, place, f"{_GRAMMAR}.") from None

    def _blank(self, token: re.Match[str]) -> str:
        if token["other"]:
            problem = f"{_GRAMMAR}. Put a name with odd characters in backticks."
            if token[0] in "\"'`":
                problem = "This quote is not closed."
            raise ConditionError(self.text, token.start(), problem)
        if token["number"] and not _is_number(token[0]):
            raise ConditionError(self.text, token.start(), "This is not a number.")
        return token[0].lower() if token[0].lower() in ("and", "or", "not") else "x" * len(token[0])

    def condition(self, node: ast.expr) -> Node:
        match node:
            case ast.BoolOp(op, values):
                word = "and" if isinstance(op, ast.And) else "or"
                return Junction(word, tuple(map(self.condition, values)))
            case ast.UnaryOp(ast.Not(), operand):
                return Junction("not", (self.condition(operand),))
            case ast.Compare(left, ops, rest):
                signs = tuple(_SIGNS[type(op)] for op in ops)
                return self._comparison([left, *rest], signs)
        return Comparison((self.name(node), 0), ("!=",), node.col_offset)

    def _comparison(self, nodes: list[ast.expr], signs: tuple[str, ...]) -> Comparison:
        operands = tuple(map(self._operand, nodes))
        names = [each for each in operands if isinstance(each, Name)]
        if not names:
            raise self._error(nodes[0], "Compare a field or a series, such as info/speed.")
        for node, operand in zip(nodes, operands, strict=True):
            choices = _CHOICES.get(names[0].text)
            if choices and isinstance(operand, str) and operand not in choices:
                problem = f"No {names[0].text} is {operand!r}. {suggestion(operand, choices)}"
                raise self._error(node, problem)
        return Comparison(operands, signs, nodes[0].col_offset)

    def _operand(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            if isinstance(value := self._operand(node.operand), Name | str):
                raise self._error(node, "Only a number can have a sign.")
            return -value if isinstance(node.op, ast.USub) else value
        if isinstance(node, ast.Name):
            source = self._source(node)
            if source[0] in "\"'":
                return re.sub(r"""\\([\\"'])""", r"\1", source[1:-1])
            if source.lower() in _WORDS:
                return _WORDS[source.lower()]
            if _is_number(source):
                return int(source) if re.fullmatch(r"[\d_]+", source) else float(source)
        return self.name(node)

    def name(self, node: ast.expr) -> Name:
        match node:
            case ast.Call(ast.Name() as function, [ast.Name() as argument], []):
                statistic, name = self._source(function), self.name(argument)
                if statistic not in STATISTICS:
                    known = suggestion(statistic, STATISTICS)
                    raise self._error(node, f"There is no function {statistic!r}. {known}")
                if not name.is_series:
                    raise self._error(argument, f"An episode has one {name.text}. Compare that.")
                return Name(name.text, statistic, name.place)
            case ast.Name():
                text = self._source(node).strip("`")
                name = Name(_ALIASES.get(text, text), None, node.col_offset)
                head = name.text.split("/")[0]
                if name.is_series and head not in FIELD_OF and not re.search(r"[*?\[]", head):
                    known = suggestion(text, [*FIELDS, f"info/{text}"])
                    problem = f"There is no field {text!r}. {known} Text goes in quotes."
                    raise self._error(node, problem)
                return name
        raise self._error(node, f"{_GRAMMAR}.")

    def _source(self, node: ast.expr) -> str:
        return self.text[node.col_offset : node.end_col_offset]

    def _error(self, node: ast.expr, problem: str) -> ConditionError:
        return ConditionError(self.text, node.col_offset, problem)


def _is_number(text: str) -> bool:
    return re.fullmatch(r"([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text) is not None
