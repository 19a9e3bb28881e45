"""Names the evaluations of several checkpoints, and of several values of the env's config."""

import itertools
import json
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rllib_tools.evaluation.checkpoints.finding import CheckpointFolder


@dataclass(frozen=True)
class Variation:
    checkpoint: CheckpointFolder
    env_config: dict[str, object]
    label: str


def variations(
    checkpoints: Sequence[CheckpointFolder], labels: Sequence[str], vary: Sequence[str]
) -> list[Variation]:
    """Each checkpoint with each combination of values.

    Args:
        labels: None, or one for each checkpoint.
        vary: Each like "wind=0,5,10".
    """
    if labels and len(labels) != len(checkpoints):
        raise ValueError(f"Give --label once for each of the {len(checkpoints)} checkpoints.")
    axes = dict(map(_axis, vary))
    if len(axes) < len(vary):
        raise ValueError("--vary names one key twice. Give all its values at once, as in wind=0,5.")
    # One checkpoint needs no name beside the values.
    names = labels or ([""] if axes and len(checkpoints) == 1 else _short_names(checkpoints))
    found = []
    for checkpoint, name in zip(checkpoints, names, strict=True):
        for texts in itertools.product(*axes.values()):
            chosen = dict(zip(axes, texts, strict=True))
            label = " ".join([name, *(f"{key}={text}" for key, text in chosen.items())]).strip()
            found.append(Variation(checkpoint, {k: _value(v) for k, v in chosen.items()}, label))
    if twice := [label for label, n in Counter(each.label for each in found).items() if n > 1]:
        raise ValueError(
            f"Two evaluations would be called {twice[0]!r}. Give each its own --label."
        )
    return found


def _axis(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    texts = [value.strip() for value in values.split(",")]
    if not key.strip() or not all(texts):
        raise ValueError(f"Write --vary as key=value,value, such as wind=0,5,10, not {text!r}.")
    return key.strip(), texts


def _value(text: str) -> object:
    """A number, a bool or null as JSON or Python spells it, and else text."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        try:
            return float(text)  # JSON has no .5
        except ValueError:
            return text


def _short_names(checkpoints: Sequence[CheckpointFolder]) -> list[str]:
    """As few of each path's last parts as tell them all apart."""
    paths = [str(each.given).split(posixpath.sep) for each in checkpoints]
    for count in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-count:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return names
