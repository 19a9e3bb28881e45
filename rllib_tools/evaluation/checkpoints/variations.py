"""Names the evaluations of several checkpoints, and of several values of the env's config."""

import contextlib
import itertools
import json
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath
from rllib_tools.support.policies import Baseline

_BOOLS = {"true": True, "false": False}
# A JSON string, or any one character.
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|.', re.DOTALL)


@dataclass(frozen=True)
class Plan:
    """Each baseline and each checkpoint is to be played under each combination of `--vary`."""

    checkpoints: dict[str, CheckpointPath]  # by name, which is empty if the labels do without it
    conditions: dict[str, dict[str, object]]  # the values by their paths, under their text
    baselines: dict[str, Baseline] = field(default_factory=dict)  # by name
    plays_checkpoints: bool = True  # or they only give a baseline its env and its opponents


def plan(
    checkpoints: Sequence[CheckpointPath],
    baselines: Sequence[Baseline],
    labels: Sequence[str],
    vary: Sequence[str],
) -> Plan:
    """Gives each player each combination of the values of `vary`, such as "wind=0,5,10"."""
    if labels and len(labels) not in (len(checkpoints), len(checkpoints) + len(baselines)):
        raise ValueError(
            f"Give --label once for each of the {len(checkpoints)} checkpoints"
            + (", and then for each --policy or for none." if baselines else ".")
        )
    axes = dict(map(_axis, vary))
    if len(axes) < len(vary):
        raise ValueError("--vary names one key twice. Give all its values at once, as in wind=0,5.")
    names = list(labels) or _short_names(checkpoints)
    if not labels and axes and len(checkpoints) == 1 and not baselines:
        names = [""]  # one checkpoint needs no name beside the values
    if len(names) == len(checkpoints):
        names += [each.label for each in baselines]
    choices = [dict(zip(axes, texts, strict=True)) for texts in itertools.product(*axes.values())]
    conditions = [" ".join(map("=".join, chosen.items())) for chosen in choices]
    counts = Counter(f"{name} {each}".strip() for name in names for each in conditions)
    twice = [label for label, count in counts.items() if count > 1]
    if twice:
        raise ValueError(
            f"Two evaluations would be called {twice[0]!r}. Give each its own --label."
        )
    values = ({path: _value(text) for path, text in chosen.items()} for chosen in choices)
    return Plan(
        dict(zip(names, checkpoints, strict=False)),
        dict(zip(conditions, values, strict=True)),
        dict(zip(names[len(checkpoints) :], baselines, strict=True)),
    )


def varied_in(episode: Episode) -> dict[str, object]:
    """The values of `--vary` in an episode. Files up to 0.3.0 have them only in the label."""
    if episode.condition is not None:
        return episode.varied or {}
    _, *parts = re.split(r"(?:^| )([^ =]+)=", episode.label or "")
    return {path: _value(text) for path, text in zip(parts[::2], parts[1::2], strict=True)}


def _axis(text: str) -> tuple[str, list[str]]:
    path, _, values = text.partition("=")
    texts = _split(values)
    if not path.strip() or not all(texts):
        raise ValueError(f"Write --vary as key=value,value, such as wind=0,5,10, not {text!r}.")
    for each in texts:
        if each.startswith(("[", "{")) and isinstance(_value(each), str):
            raise ValueError(
                f"--vary cannot read {each!r}. Write a list or a dict as JSON, and put the whole "
                "in single quotes for the shell, as in --vary 'gain=[1,2],[3,4]'."
            )
    return path.strip(), texts


def _split(values: str) -> list[str]:
    texts, depth = [""], 0
    for token in _TOKEN.findall(values):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        if token == "," and depth <= 0:
            texts.append("")
        else:
            texts[-1] += token
    return [text.strip() for text in texts]


def _value(text: str) -> object:
    """Reads JSON, bools in any case, and numbers and None as Python has them. Else text."""
    if text.lower() in _BOOLS:
        return _BOOLS[text.lower()]
    if text == "None":
        return None
    for read in (json.loads, float):  # JSON has no .5
        with contextlib.suppress(ValueError):
            return read(text)
    return text


def _short_names(checkpoints: Sequence[CheckpointPath]) -> list[str]:
    paths = [str(each.given).split(posixpath.sep) for each in checkpoints]
    names: list[str] = []
    for count in range(1, max(map(len, paths), default=0) + 1):
        names = ["/".join(parts[-count:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return names
