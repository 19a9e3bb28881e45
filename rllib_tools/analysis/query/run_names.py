"""The names by which tables and `--trial` know the runs under a path."""

import posixpath
import re
from collections import Counter
from typing import NamedTuple

from rllib_tools.analysis.query.history import RunKey

# The label that `handover` gives to the episode beside its branches.
RECORDED = "recorded"


class Label(NamedTuple):
    """A label that `evaluate --vary` wrote, such as "old wind=0", in its two parts."""

    checkpoint: str
    condition: str

    @classmethod
    def of(cls, label: str) -> "Label":
        """The condition starts at the first later word that is like `key=value`."""
        checkpoint, *rest = re.split(r" (?=[^\s=]+=)", label, maxsplit=1)
        return cls(checkpoint, "".join(rest))

    @classmethod
    def condition_in(cls, label: str | None) -> str:
        """The condition of any label, also of one that names no checkpoint."""
        return cls.of(f" {label or ''}").condition

    @staticmethod
    def condition_after(checkpoint: str, label: str) -> str | None:
        """The condition, if the label is this name and then one. The name may be empty."""
        prefix = f"{checkpoint} " if checkpoint else ""
        found = re.fullmatch(rf"{re.escape(prefix)}([^\s=]+=.*)", label, re.DOTALL)
        return found[1] if found else None


def run_names(folders: dict[RunKey, str]) -> dict[RunKey, str]:
    """Names each run by its label or trial, or where others share that, by its folder or its id.

    Args:
        folders: Each run's folder, or "" if its files are not in one.
    """
    uses = Counter(run.label or run.trial for run in folders)
    names = {}
    ambiguous = {}
    for run, folder in folders.items():
        if uses[run.label or run.trial] == 1:
            names[run] = run.label or run.trial or "default"
        elif run.label:
            names[run] = f"{run.label} ({run.run_id})"
        else:
            names[run] = run.run_id or "default"
            ambiguous[run] = folder
    by_folder = _folder_names(ambiguous)
    taken = set(names.values())
    return names | {run: name for run, name in by_folder.items() if name not in taken}


def _folder_names(folders: dict[RunKey, str]) -> dict[RunKey, str]:
    """For each run that has a folder to itself, the path to that from where the folders part."""
    uses = Counter(folders.values())
    known = [folder for folder in uses if folder]
    if not known:
        return {}
    common = posixpath.commonpath(known)
    if common in known:
        common = posixpath.dirname(common)
    return {
        run: folder.removeprefix(common).lstrip("/")
        for run, folder in folders.items()
        if folder and uses[folder] == 1
    }
