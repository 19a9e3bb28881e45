"""Imports what a user has named as `module:attribute`. Never use it on text from a record."""

import importlib
import os
import pkgutil
import re
import sys
from typing import Any

_IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


def is_import_path(text: object) -> bool:
    """Whether this is text of the form `module:attribute`."""
    return isinstance(text, str) and _IMPORT_PATH.fullmatch(text) is not None


def search_also(*folders: str) -> None:
    """Makes modules in these folders importable, here and in the processes that Ray starts."""
    new = [
        folder for folder in dict.fromkeys(map(os.path.abspath, folders)) if folder not in sys.path
    ]
    sys.path.extend(new)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *new]))


def load(path: str) -> Any:
    """Imports `module:attribute`, or raises ValueError with the fix."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"Cannot import {path!r}: {error}. Write it as package.module:name, starting from the "
            "current folder or an installed package."
        ) from error


def need(module: str, extra: str) -> Any:
    """Imports a package of one of our extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}. Install rllib-tools again as you did, with "
            f"the extra [{extra}]. From its folder, that is: pip install '.[{extra}]'"
        ) from error


def without_locals(name: str) -> str:
    """A class's `module:name` without the function that made it, which a pickle does not keep."""
    return re.sub(r":.*<locals>\.", ":", name)
