"""Reads YAML the way people write it."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

Keys = tuple[Hashable, ...]


class SettingError(ValueError):
    """A mistake in the setting that these keys lead to."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


class _Loader(yaml.SafeLoader):
    """Reads YAML, and refuses a key that stands twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML would let the later of two equal keys win without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value!r} stands twice; merge the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _exponent(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> float:
    number = float(node.value)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


# In YAML 1.1, which PyYAML follows, 3e-4 is text. 1e6 becomes an int, as counts must be.
_Loader.add_implicit_resolver(
    "!exponent", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("!exponent", _exponent)
# No setting is a date, but a run may be named like one.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    """Returns a file's sections, or raises ValueError with the line and the fix."""
    try:
        # As bytes, so that PyYAML finds the encoding.
        documents = [each for each in yaml.load_all(path.read_bytes(), _Loader) if each is not None]
    except OSError as error:
        raise ValueError(f"Cannot read it: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        where = f"Line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        if "\u00a0".encode() in path.read_bytes():
            hint += " The file holds no-break spaces: replace them with plain ones."
        raise ValueError(f"{where}{error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise ValueError(
            f"It is not text in UTF-8 or UTF-16: {str(error).splitlines()[0]}."
        ) from error
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise ValueError(
            "It must hold one set of sections, such as `algorithm: PPO` and `environment:`."
        )
    return documents[0]


def line_of(path: Path, keys: Keys) -> int:
    """The line of the last of these nested keys that the file spells out."""
    documents = yaml.compose_all(path.read_bytes(), _Loader)
    node: yaml.Node = next(each for each in documents if isinstance(each, yaml.MappingNode))
    mark = node.start_mark
    for wanted in keys:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value == str(wanted):
                node, mark = value, key.start_mark
                break
    return mark.line + 1
