"""Finds the checkpoints that a path can mean. It loads no Ray, so that a mistake shows at once."""

import re
from dataclasses import dataclass

import pyarrow.fs

from rllib_tools.output import best
from rllib_tools.output.folder import Folder
from rllib_tools.runs.sources import tune
from rllib_tools.support.arguments import listing
from rllib_tools.support.paths import Readable, describe, locate

_METADATA = "rllib_checkpoint.json"
# Any one of these makes a folder a checkpoint, although perhaps not a whole one.
_PARTS = (_METADATA, "learner_group", "algorithm_state.pkl", "algorithm_state.msgpack")
_TUNES = re.compile(r"checkpoint_(\d+)")


@dataclass(frozen=True)
class CheckpointPath:
    given: Folder  # may be a trial's folder or best/
    candidates: list[Folder]  # the checkpoints that it can mean, the newest first


def find_checkpoint(path: Readable) -> CheckpointPath:
    """Takes a checkpoint, a trial's folder, best/ or its best.json."""
    given, name = Folder(*locate(path)), describe(path)
    if given.name == best.POINTER:
        given = given.parent
    if given.filesystem.get_file_info(given.path).type != pyarrow.fs.FileType.Directory:
        raise ValueError(f"{name} is not a folder. Give a checkpoint, a trial's folder or best/.")
    if any(map(given.exists, _PARTS)):
        return CheckpointPath(given, [given])
    return CheckpointPath(given, _checkpoints_within(given, name))


def _checkpoints_within(given: Folder, name: str) -> list[Folder]:
    pointer = best.read_pointer(given)
    if pointer is not None:
        return [given / pointer.checkpoint]
    folders = given.subfolders()
    numbered = {int(match[1]): match[0] for match in map(_TUNES.fullmatch, folders) if match}
    if numbered:
        return [given / numbered[number] for number in sorted(numbered, reverse=True)]
    if given.exists(f"best/{best.POINTER}"):
        raise ValueError(f"{name} has no checkpoint of Tune's. Give its best: {given / 'best'}")
    trials = [each for each in folders if (given / each).exists(tune.PARAMETERS)]
    if trials:
        raise ValueError(
            f"{name} is an experiment. Give one or more of its trials: {listing(trials, 5)}."
        )
    raise ValueError(
        f"{name} holds no checkpoint of an Algorithm. Give a folder with {_METADATA} in it, a "
        "trial's folder, or best/."
    )
