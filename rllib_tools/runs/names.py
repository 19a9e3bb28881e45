"""The names by which tables and `--trial` know runs, and the parts of a label."""

import posixpath
import re
from collections import Counter
from typing import NamedTuple

from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.runs.sources.tune import TRIAL_ID
from rllib_tools.runs.stint import Stint

# The label that `handover` gives to the episode beside its branches.
RECORDED = "recorded"
# The names that have been given out, by what stays the same as a run goes on.
Names = dict[object, str]


class Label(NamedTuple):
    """A label that `evaluate` wrote, such as "old wind=0", in its two parts."""

    checkpoint: str
    condition: str

    @classmethod
    def of(cls, episode: Episode | Entry, *, has_name: bool = True) -> "Label":
        """The parts of an episode's label.

        Files up to 0.3.0 lack `condition`. There it starts at the first word like `key=value`,
        after a name if the label is taken to have one.
        """
        label, condition = episode.label or "", episode.condition
        if condition is None:
            found = re.search(r" ([^\s=]+=.*)", label if has_name else f" {label}", re.DOTALL)
            condition = found[1] if found else ""
        return cls.split(label, condition)

    @classmethod
    def split(cls, label: str, condition: str) -> "Label":
        return cls(label.removesuffix(condition).strip(), condition)


def name_runs(firsts: list[Stint], root: str, given: Names) -> list[str]:
    """Names each run by its label or trial, or where others share that, by its folder or its id.

    Args:
        firsts: The first stint of each run.
        root: The folder that is being read. A plain loop below it goes by its own folder.
        given: The names that runs have had so far, which they keep. It gets the new ones.
    """
    uses = Counter(each.key.label or each.key.trial for each in firsts)

    def is_unique(stint: Stint) -> bool:
        name = stint.key.label or stint.key.trial
        is_below = stint.folder.path.startswith(f"{root}/")
        return uses[name] == 1 and not (name == "default" and is_below)

    by_folder = _folder_names([each for each in firsts if not (is_unique(each) or each.key.label)])
    taken = set(given.values())
    # The user chose a label, so it goes before a folder of the same name.
    for stint in sorted(firsts, key=lambda each: not each.key.label):
        trial, run_id, _, label = stint.key
        choices = [
            (label or trial or "default") if is_unique(stint) else by_folder.get(stint),
            f"{label} ({run_id})" if label else run_id,
            f"{stint.folder} ({run_id})",
        ]
        identity = _identity(stint)
        if identity not in given:
            given[identity] = next(name for name in choices if name and name not in taken)
            taken.add(given[identity])
    return [given[_identity(stint)] for stint in firsts]


def _identity(stint: Stint) -> object:
    """A Tune trial may be there before its record, which brings its `run_id`."""
    is_tunes = TRIAL_ID.search(stint.folder.name) and not stint.key.label
    return (stint.key.trial, stint.folder.path) if is_tunes else stint.key


def _folder_names(stints: list[Stint]) -> dict[Stint, str]:
    """For each stint that has a folder to itself, the path to that from where the folders part."""
    uses = Counter(stint.folder.path for stint in stints)
    known = [folder for folder in uses if folder]
    if not known:
        return {}
    common = posixpath.commonpath(known)
    if common in known:
        common = posixpath.dirname(common)
    return {
        stint: stint.folder.path.removeprefix(common).lstrip("/")
        for stint in stints
        if stint.folder.path and uses[stint.folder.path] == 1
    }
