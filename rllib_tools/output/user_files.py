"""Files and folders that the user names for a command to write."""

import contextlib
import datetime
import os
import uuid
from collections.abc import Iterator
from typing import IO

import pyarrow.fs

from rllib_tools.output.folder import Folder
from rllib_tools.support.paths import PathLike


def check_output(path: str, option: str = "-o", *, is_folder: bool = False) -> None:
    """Refuses a place that cannot be written, before any work is done for it."""
    if not path:
        raise ValueError(f"{option} is empty. Give a path.")
    place = _followed(path)
    kind = place.filesystem.get_file_info(place.path).type
    if is_folder and kind == pyarrow.fs.FileType.File:
        raise ValueError(f"{option} must be a folder, and {path} is a file.")
    if not is_folder and (kind == pyarrow.fs.FileType.Directory or path.endswith(("/", os.sep))):
        raise ValueError(f"{option} must be a file, and {path} is a folder. Add a file's name.")
    if not is_folder and ".jsonl" in place.name:
        raise ValueError(f"{path} is named like an episode file, and those are never overwritten.")
    if place.is_local:
        if not is_folder and kind == pyarrow.fs.FileType.Unknown:
            raise ValueError(f"{option} must be a regular file, and {path} is a device or a pipe.")
        parent = place.path if is_folder else os.path.dirname(place.path)
        while not os.path.exists(parent):
            parent = os.path.dirname(parent)
        if not os.path.isdir(parent) or not os.access(parent, os.W_OK):
            raise ValueError(
                f"Cannot write {path}: {parent} is not a folder that you can write to."
            )


@contextlib.contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Yields a file that replaces the old one only once it is whole."""
    place = _followed(path)
    with place.parent.publish(place.name, overwrite=True) as draft:
        yield draft.file


def _followed(path: PathLike) -> Folder:
    """The place that a path leads to. A rename would replace a link, and not its target."""
    place = Folder.at(path)
    return Folder.at(os.path.realpath(place.path)) if place.is_local else place


def new_folder_in(parent: str) -> str:
    """A name by the time. Its random end keeps apart two that begin within a second."""
    return f"{parent}/{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}"
