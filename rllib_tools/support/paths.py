"""Turns the paths and URIs that users give into places on a pyarrow filesystem."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import pyarrow.fs

PathLike: TypeAlias = "str | os.PathLike[str]"


def absolute(path: PathLike, option: str = "path") -> str:
    """Pins a local path to the current folder, which Tune changes. URIs stay as they are."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise TypeError(f"{option} must be a path or a URI such as s3://bucket/runs, not {path!r}.")
    text = os.fspath(path)
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def locate(path: PathLike) -> tuple[pyarrow.fs.FileSystem, str]:
    """Returns the filesystem that holds `path`, and the path within it."""
    import pyarrow.fs

    text = absolute(path)
    if "://" not in text:
        return pyarrow.fs.LocalFileSystem(), text.replace(os.sep, "/")
    filesystem, inner = pyarrow.fs.FileSystem.from_uri(text)
    return filesystem, inner.rstrip("/")


def display(filesystem: pyarrow.fs.FileSystem, path: str) -> str:
    """The path or URI by which other programs know a place. It holds no credentials."""
    if hasattr(filesystem, "base_fs"):
        return display(filesystem.base_fs, filesystem.base_path + path)
    scheme = {"s3": "s3", "gcs": "gs", "hdfs": "hdfs", "abfs": "abfs"}.get(filesystem.type_name)
    return f"{scheme}://{path}" if scheme else path
