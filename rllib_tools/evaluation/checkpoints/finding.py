"""Finds the checkpoint that a path means. It loads no Ray, so that a mistake shows at once."""

import json
import posixpath
import re
from dataclasses import dataclass

import pyarrow.fs

from rllib_tools.output import best
from rllib_tools.output.folder import Folder
from rllib_tools.support.checks import listing
from rllib_tools.support.paths import Readable, describe, locate

_METADATA = "rllib_checkpoint.json"
# RLlib writes this one last.
_STATE_FILES = ("algorithm_state.pkl", "algorithm_state.msgpack")
_TUNES = re.compile(r"checkpoint_(\d+)")


@dataclass(frozen=True)
class CheckpointFolder:
    """Attributes:
    given: What the user named, which may be a trial's folder or best/.
    """

    folder: Folder
    given: Folder
    ray_version: str | None


def find_checkpoint(path: Readable) -> CheckpointFolder:
    given, name = Folder(*locate(path)), describe(path)
    if posixpath.basename(given.path) == best.POINTER:
        given = Folder(given.filesystem, posixpath.dirname(given.path))
    if given.filesystem.get_file_info(given.path).type != pyarrow.fs.FileType.Directory:
        raise ValueError(f"{name} is not a folder. Give a checkpoint, a trial's folder or best/.")
    folder = given if given.exists(_METADATA) else _within(given, name)
    metadata = json.loads(folder.read(_METADATA))
    if not folder.exists("learner_group"):
        raise ValueError(
            f"{name} is a checkpoint of RLlib's old API stack, which rllib_tools cannot play. "
            "Train on the new stack, which is the default since Ray 2.40."
        )
    if not _is_whole(folder):
        raise ValueError(
            f"{name} is not whole: it lacks {_STATE_FILES[0]}. Give another checkpoint."
        )
    return CheckpointFolder(folder, given, metadata.get("ray_version"))


def _is_whole(folder: Folder) -> bool:
    return any(map(folder.exists, _STATE_FILES))


def _within(given: Folder, name: str) -> Folder:
    if (pointer := best.read_pointer(given)) is not None:
        return given / pointer.checkpoint
    found = given.filesystem.get_file_info(pyarrow.fs.FileSelector(given.path))
    folders = sorted(info.base_name for info in found if not info.is_file)
    numbered = {int(match[1]): match[0] for match in map(_TUNES.fullmatch, folders) if match}
    for number in sorted(numbered, reverse=True):
        if _is_whole(given / numbered[number]):  # a running trial may be writing the latest
            return given / numbered[number]
    if given.exists(f"best/{best.POINTER}"):
        raise ValueError(f"{name} has no checkpoint of Tune's. Give its best: {given / 'best'}")
    trials = [each for each in folders if (given / each).exists("params.json")]
    if trials:
        raise ValueError(
            f"{name} is an experiment. Give one or more of its trials: {listing(trials, 5)}."
        )
    raise ValueError(
        f"{name} holds no checkpoint of an Algorithm. Give a folder with {_METADATA} in it, a "
        "trial's folder, or best/."
    )
