"""Names for the values in an episode, and the glob patterns that pick among them."""

import fnmatch
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from rllib_tools.episodes.snapshot import Opaque
from rllib_tools.support.arguments import listing

Path = tuple[Hashable, ...]
FIELD_OF = {
    "obs": "observations",
    "action": "actions",
    "reward": "rewards",
    "info": "infos",
    "policy": "policy",
}

_GLOB = re.compile(r"[*?\[]")
_LOOKS_ESCAPED = re.compile(r"%(?=2F|25|\()")


def printable(text: str) -> str:
    """Spells out lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def segment(key: Hashable) -> str:
    """Spells one key as a part of a name, with any `/` in it escaped."""
    if isinstance(key, str):
        text = str.__str__(key)
    else:
        text = str(key) if hasattr(key, "__index__") else Opaque.of(key).repr
    if "%" in text:
        text = _LOOKS_ESCAPED.sub("%25", text)
    return printable(text.replace("/", "%2F"))


def name_paths(paths: Iterable[Path]) -> dict[Path, str]:
    """Gives each path a name of its own.

    A `/` within a key is written `%2F`. Where keys differ only in type, as `1` and `"1"` do, the
    one that is not text gets its type appended: `1%(int)`.
    """
    names = {path: "/".join(map(segment, path)) for path in paths}
    uses = Counter(names.values())
    taken: Counter[str] = Counter()
    for path, name in names.items():
        if uses[name] > 1:
            name = "/".join(map(_typed_segment, path))
            taken[name] += 1
            names[path] = name if taken[name] == 1 else f"{name}%({taken[name]})"
    return names


def _typed_segment(key: Hashable) -> str:
    return segment(key) if isinstance(key, str) else f"{segment(key)}%({type(key).__name__})"


def matches(pattern: str, name: str, multi_agent: bool = False) -> bool:
    """Whether a pattern matches a name or a group that it is in, with or without the agent id."""
    forms = [name]
    if multi_agent and name.count("/") > 1:
        field, _, rest = name.split("/", 2)
        forms.append(f"{field}/{rest}")
    return any(
        f"{form}/".startswith(f"{pattern}/")
        or fnmatch.fnmatchcase(form, pattern)
        or fnmatch.fnmatchcase(form, f"{pattern}/*")
        for form in forms
    )


@dataclass(frozen=True)
class Selection:
    """Which series are wanted, by the glob patterns of the options `keys` and `exclude`."""

    keys: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()

    def allows(self, name: str, multi_agent: bool = False) -> bool:
        wanted = self.keys is None or any(matches(p, name, multi_agent) for p in self.keys)
        return wanted and not any(matches(p, name, multi_agent) for p in self.exclude)

    def may_reach(self, path: Path, multi_agent: bool = False) -> bool:
        """Whether a pattern could match a name at or below this path. In doubt it is true."""
        if self.keys is None or multi_agent or not all(type(key) is str for key in path):
            return True
        name = "/".join(map(segment, path))
        beginnings = (_GLOB.split(pattern)[0] for pattern in (*self.keys, *self.exclude))
        return any(name.startswith(start) or start.startswith(name) for start in beginnings)

    def asks_for(self, array: str, multi_agent: bool = False) -> bool:
        """Whether a pattern spells out this wide array's name. `info/*` does not ask for it."""
        parts = array.split("/")
        own = {parts[-1]}
        if multi_agent and len(parts) == 2:  # such as obs/<agent>
            own.add(parts[0])
        return any(own.intersection(pattern.split("/")) for pattern in self.keys or ())

    def fields(self) -> frozenset[str]:
        patterns = ("*",) if self.keys is None else (*self.keys, *self.exclude)
        heads = [pattern.split("/")[0] for pattern in patterns]
        if all(head in FIELD_OF for head in heads):
            return frozenset(FIELD_OF[head] for head in heads)
        return frozenset(FIELD_OF.values())

    def wide_fields(self) -> frozenset[str]:
        """The fields in which a pattern may spell out a wide array's name."""
        naming = (p for p in self.keys or () if not all("*" in part for part in p.split("/")))
        return frozenset().union(*(Selection((pattern,)).fields() for pattern in naming))

    def complaints(self, names: Collection[str], multi_agent: bool = False) -> dict[str, str]:
        return {
            f"pattern {pattern}": f"The pattern {pattern!r} matches nothing so far. "
            f"There is {listing(names, 60)}."
            for pattern in (*(self.keys or ()), *self.exclude)
            if not any(matches(pattern, name, multi_agent) for name in names)
        }
