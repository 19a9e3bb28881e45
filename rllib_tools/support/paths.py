"""Turns the paths and URIs that users give into places on a pyarrow filesystem."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

if TYPE_CHECKING:
    import pyarrow.fs

PathLike: TypeAlias = "str | os.PathLike[str]"


@runtime_checkable
class TuneResult(Protocol):
    """Tune's `Result`. On an object store its path has no scheme."""

    @property
    def path(self) -> str | None: ...

    @property
    def filesystem(self) -> pyarrow.fs.FileSystem: ...


@runtime_checkable
class TuneResults(Protocol):
    """Tune's `ResultGrid`."""

    @property
    def experiment_path(self) -> str: ...

    @property
    def filesystem(self) -> pyarrow.fs.FileSystem: ...


Readable: TypeAlias = "PathLike | TuneResult | TuneResults"


def absolute(path: PathLike, option: str = "path") -> str:
    """Pins a local path to the current folder, which Tune changes. URIs stay as they are."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise TypeError(f"{option} must be a path or a URI such as s3://bucket/runs, not {path!r}.")
    text = os.fspath(path)
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def locate(path: Readable) -> tuple[pyarrow.fs.FileSystem, str]:
    """Returns the filesystem that holds `path`, and the path within it."""
    import pyarrow.fs

    if isinstance(path, TuneResults):
        return path.filesystem, path.experiment_path
    if isinstance(path, TuneResult):
        return path.filesystem, str(path.path)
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


def describe(path: Readable) -> str:
    """What the user gave, for a message: a URI without its credentials and options."""
    if isinstance(path, TuneResult | TuneResults):
        return display(*locate(path))
    scheme, separator, rest = str(path).rpartition("://")
    if not scheme:
        return rest
    host, slash, inner = rest.partition("?")[0].partition("/")
    return scheme + separator + host.rpartition("@")[2] + slash + inner
