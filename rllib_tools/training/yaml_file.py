"""Reads a config file as YAML 1.2, in which 050 is fifty, 3e-4 a number, and NO text."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

Keys = tuple[Hashable, ...]


class SettingError(ValueError):
    """A mistake in the setting that these keys lead to."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


class _Settings(SafeConstructor):
    def construct_count(self, node: ScalarNode) -> float:
        """Makes an int of 1e6, since RLlib refuses a float as a count."""
        number: float = self.construct_yaml_float(node)
        is_count = "e" in node.value.lower() and number.is_integer() and abs(number) < 2**53
        return int(number) if is_count else number


_Settings.add_constructor("tag:yaml.org,2002:float", _Settings.construct_count)
# No setting is a date, but a run may be named like one.
_Settings.add_constructor("tag:yaml.org,2002:timestamp", _Settings.construct_yaml_str)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        # As bytes, so that the library finds the encoding.
        documents = [each for each in _yaml().load_all(path.read_bytes()) if each is not None]
    except OSError as error:
        raise ValueError(f"Cannot read it: {error.strerror}.") from error
    except MarkedYAMLError as error:
        where = f"Line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        if isinstance(error, DuplicateKeyError):
            hint = " Merge the two."
        if "\u00a0".encode() in path.read_bytes():
            hint += " The file holds no-break spaces: replace them with plain ones."
        raise ValueError(f"{where}{error.problem}.{hint}") from error
    except YAMLError as error:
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
    documents = _yaml().compose_all(path.read_bytes())
    node = next(each for each in documents if isinstance(each, MappingNode))
    mark = node.start_mark
    for wanted in keys:
        for key, value in node.value if isinstance(node, MappingNode) else ():
            if key.value == str(wanted):
                node, mark = value, key.start_mark
                break
    return int(mark.line) + 1


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)  # its parser in C reads YAML 1.1
    yaml.Constructor = _Settings
    return yaml
