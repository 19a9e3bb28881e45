"""The folder best/: a checkpoint, and best.json, which names it."""

import contextlib
import json
import posixpath
import re
from collections.abc import Callable
from typing import Any

import pyarrow.fs

from rllib_tools.output.folder import Folder, iteration_name

POINTER = "best.json"


def read_pointer(folder: Folder) -> dict[str, Any] | None:
    """Returns best.json, `{}` if that is not ours, or None if there is none."""
    if not folder.exists(POINTER):
        return None
    with contextlib.suppress(ValueError, KeyError, TypeError):
        pointer = json.loads(folder.read(POINTER))
        # The name is one that we may delete, so it must be one that we could have made.
        if re.fullmatch(r"iter_\w+", pointer["checkpoint"]):
            return {
                **pointer,
                "value": float(pointer["value"]),
                "iteration": int(pointer["iteration"]),
            }
    return {}


def replace_best(folder: Folder, facts: dict[str, Any], save: Callable[[Folder], object]) -> None:
    """The checkpoint, then the pointer, then the old one goes: a kill leaves a whole best."""
    old = read_pointer(folder)
    new = folder.new_folder(iteration_name(facts["iteration"]))
    try:
        save(new)
        pointer = {**facts, "checkpoint": posixpath.basename(new.path), "path": str(new)}
        with folder.publish(POINTER, overwrite=True) as draft:
            draft.file.write(json.dumps(pointer, indent=2).encode() + b"\n")
    except Exception:
        # An upload that reported an error may have arrived all the same.
        with contextlib.suppress(OSError):
            if read_pointer(folder) == old:
                folder.filesystem.delete_dir(new.path)
        raise
    if old and folder.exists(old["checkpoint"]):
        folder.filesystem.delete_dir((folder / old["checkpoint"]).path)


def copy_best(source: Folder, pointer: dict[str, Any], target: Folder) -> None:
    def copy(new: Folder) -> None:
        checkpoint = source / pointer["checkpoint"]
        for name in checkpoint.files():
            (new / posixpath.dirname(name)).make()
            pyarrow.fs.copy_files(
                (checkpoint / name).path,
                (new / name).path,
                source_filesystem=source.filesystem,
                destination_filesystem=new.filesystem,
            )

    replace_best(target, pointer, copy)
