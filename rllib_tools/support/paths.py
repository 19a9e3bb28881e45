"""Turns the paths and URIs that users give into places on a pyarrow filesystem."""

from __future__ import annotations

import ast
import os
import posixpath
import re
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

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


@runtime_checkable
class Trainer(Protocol):
    """RLlib's `Algorithm`."""

    @property
    def logdir(self) -> Any: ...

    def get_config(self) -> Any: ...


class Place(NamedTuple):
    """A path within a filesystem. It is taken wherever a `TuneResult` is."""

    filesystem: pyarrow.fs.FileSystem
    path: str


Readable: TypeAlias = "PathLike | TuneResult | TuneResults | Trainer"

_OUTPUT_DIR = re.compile(r"""output_dir=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def absolute(path: PathLike, option: str = "path") -> str:
    """Pins a local path to the current folder, which Tune changes. URIs stay as they are."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise TypeError(f"{option} must be a path or a URI such as s3://bucket/runs, not {path!r}.")
    text = os.fspath(path)
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def locate(path: Readable) -> Place:
    """Returns the filesystem that holds `path`, and the path within it.

    For Tune's results that is Tune's own folder, which has the checkpoints.
    """
    import pyarrow.fs

    if isinstance(path, Trainer):
        return locate(output_dir_in(vars(path.get_config())) or path.logdir)
    if isinstance(path, TuneResults):
        return Place(path.filesystem, path.experiment_path)
    if isinstance(path, TuneResult):
        return Place(path.filesystem, str(path.path))
    text = absolute(path)
    if "://" not in text:
        return Place(pyarrow.fs.LocalFileSystem(), text.replace(os.sep, "/"))
    filesystem, inner = pyarrow.fs.FileSystem.from_uri(text)
    return Place(filesystem, inner.rstrip("/"))


def locate_record(path: Readable) -> Place:
    """Like `locate`, but for Tune's results it follows an `output_dir` to what we recorded."""
    if isinstance(path, TuneResults):
        trials: Any = path
        folders = {_output_dir_of(trials[index]) for index in range(len(trials))} - {None}
        if len(folders) > 1:
            raise ValueError("These trials have several output_dir. Give one trial's result.")
        return locate(folders.pop() if folders else path)  # type: ignore[arg-type]
    output_dir = _output_dir_of(path) if isinstance(path, TuneResult) else None
    if output_dir is None:
        return locate(path)
    filesystem, root = locate(output_dir)
    return Place(filesystem, posixpath.join(root, posixpath.basename(locate(path).path)))


def output_dir_in(config: dict[str, Any]) -> str | None:
    """The `output_dir` of a config's evaluation function, or else of one of its callbacks.

    It goes by how they print, since that is all that Tune has of a trial that it read from disk.
    """
    # `AlgorithmConfig.to_dict()` renames both keys.
    function = _printed(
        config.get("custom_evaluation_function") or config.get("custom_eval_function")
    )
    parts = function
    if "RecordEvaluation" not in function:
        parts += _printed(config.get("callbacks_class") or config.get("callbacks"))
    found = _OUTPUT_DIR.search(parts)
    return found and ast.literal_eval(found[1])


def _printed(value: object) -> str:
    """How a config's value prints. Text is taken to be that already."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_printed, value))
    return value if isinstance(value, str) else repr(value)


def _output_dir_of(result: object) -> str | None:
    return output_dir_in(getattr(result, "config", None) or {})


def display(filesystem: pyarrow.fs.FileSystem, path: str) -> str:
    """The path or URI by which other programs know a place. It holds no credentials."""
    if hasattr(filesystem, "base_fs"):
        return display(filesystem.base_fs, filesystem.base_path + path)
    scheme = {"s3": "s3", "gcs": "gs", "hdfs": "hdfs", "abfs": "abfs"}.get(filesystem.type_name)
    return f"{scheme}://{path}" if scheme else path


def describe(path: Readable) -> str:
    """What the user gave, for a message: a URI without its credentials and options."""
    if isinstance(path, TuneResult | TuneResults | Trainer):
        return display(*locate_record(path))
    scheme, separator, rest = os.fspath(path).rpartition("://")
    if not scheme:
        return rest
    host, slash, inner = rest.partition("?")[0].partition("/")
    return scheme + separator + host.rpartition("@")[2] + slash + inner
