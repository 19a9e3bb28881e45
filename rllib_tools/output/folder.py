"""A folder on any pyarrow filesystem. Nothing in it is overwritten unless the caller asks."""

import contextlib
import hashlib
import itertools
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO
from urllib.parse import quote, urlsplit, urlunsplit

import pyarrow
import pyarrow.fs

from rllib_tools.support.paths import PathLike, absolute, display, locate

_PIECE_BYTES = 2**23


def iteration_name(iteration: int) -> str:
    return f"iter_{iteration:06d}"


@dataclass
class Draft:
    """A file being filled. It has a name once it is published."""

    file: IO[bytes]
    name: str = ""


@dataclass
class _Upload:
    """The name that a file is sent under, and the digest of what each attempt has sent."""

    name: str
    digests: set[bytes] = field(default_factory=set)


@dataclass(frozen=True)
class Folder:
    """A path on a pyarrow filesystem, with the ways in which we read and write there."""

    filesystem: pyarrow.fs.FileSystem
    path: str
    # Whether another run may write here too. An object store cannot claim a name, so there every
    # name in a shared folder gets a random part.
    shared: bool = False
    given: str = field(default="", repr=False)  # the user's URI, with any credentials and endpoint
    # The uploads through this object that have raised, by the name that was asked for.
    _unconfirmed: dict[str, _Upload] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def at(cls, path: PathLike, *, shared: bool = False) -> "Folder":
        return cls(*locate(path), shared, absolute(path))

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, path=posixpath.join(self.path, name))

    def __str__(self) -> str:
        return display(self.filesystem, self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Folder":
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def uri(self) -> str:
        """The URI that another program can open. It may hold credentials, so do not show it."""
        given = urlsplit(self.given)
        if self.is_local or not (given.query or given.username):
            return str(self)
        # The path of an object store starts with the bucket, which a URI has as its host.
        inner = self.path if self.path.startswith("/") else self.path.partition("/")[2]
        return urlunsplit(given._replace(path=quote(inner)))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, pyarrow.fs.LocalFileSystem)

    def make(self) -> None:
        if self.is_local:
            os.makedirs(self.path, exist_ok=True)
        elif self.filesystem.type_name not in ("s3", "gcs"):  # these have no folders to make
            self.filesystem.create_dir(self.path)

    def check_writable(self) -> None:
        """Writes a test file, and raises an `OSError` that names the fix if that fails."""
        probe = f".probe-{uuid.uuid4().hex}"
        try:
            self.make()
            with self.filesystem.open_output_stream((self / probe).path) as stream:
                stream.write(b"rllib_tools")
        except Exception as error:  # an fsspec filesystem raises those of its own library
            raise OSError(
                f"Cannot write to {self}: {error}. Give a folder that can be written to as "
                "output_dir, or as storage_path under Tune."
            ) from error
        # A bucket may let us write and not delete.
        with contextlib.suppress(Exception):
            self.filesystem.delete_file((self / probe).path)

    def exists(self, name: str) -> bool:
        kind = self.filesystem.get_file_info((self / name).path).type
        return bool(kind != pyarrow.fs.FileType.NotFound)

    def files(self) -> list[str]:
        selector = pyarrow.fs.FileSelector(self.path, recursive=True, allow_not_found=True)
        found = self.filesystem.get_file_info(selector)
        return sorted(posixpath.relpath(info.path, self.path) for info in found if info.is_file)

    def subfolders(self) -> list[str]:
        selector = pyarrow.fs.FileSelector(self.path, allow_not_found=True)
        found = self.filesystem.get_file_info(selector)
        return sorted(info.base_name for info in found if not info.is_file)

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_file((self / name).path) as file:
            return bytes(file.read())

    def write(self, name: str, contents: bytes) -> None:
        """Writes a small file, which replaces any old one only once it is whole."""
        with self.publish(name, overwrite=True) as draft:
            draft.file.write(contents)

    def copy_to(self, target: "Folder", progress: Callable[[], None]) -> None:
        for name in self.files():
            (target / posixpath.dirname(name)).make()
            with (
                self.filesystem.open_input_file((self / name).path) as file,
                target.filesystem.open_output_stream((target / name).path, None) as copy,
            ):
                while piece := file.read(_PIECE_BYTES):
                    copy.write(piece)
                    progress()

    def new_folder(self, stem: str) -> "Folder":
        """Makes a subfolder that did not exist: `stem`, else `stem_2` and so on."""
        self.make()
        for name in self._free_names(stem, ""):
            with contextlib.suppress(FileExistsError):
                if self.is_local:
                    os.mkdir((self / name).path)
                return self / name
        raise AssertionError("unreachable")

    def open_new(self, stem: str, suffix: str) -> tuple[IO[bytes], str]:
        """Opens a file that did not exist, unbuffered, and returns it with its name."""
        self.make()
        for name in self._free_names(stem, suffix):
            path = (self / name).path
            if not self.is_local:
                return self.filesystem.open_output_stream(path, compression=None), name
            with contextlib.suppress(FileExistsError):
                return open(path, "xb", buffering=0), name
        raise AssertionError("unreachable")

    def publish(
        self, stem: str, suffix: str = "", *, overwrite: bool = False
    ) -> contextlib.AbstractContextManager[Draft]:
        """Yields a file to fill, which takes a new name only once it is whole.

        After an error, try again through the same `Folder` object. An upload may have arrived all
        the same, and is then replaced instead of being stored twice.
        """
        self.make()
        publish = self._publish_locally if self.is_local else self._publish_by_upload
        return publish(stem, suffix, overwrite)

    @contextlib.contextmanager
    def _publish_locally(self, stem: str, suffix: str, overwrite: bool) -> Iterator[Draft]:
        partial = (self / f".{uuid.uuid4().hex}.partial").path
        try:
            with open(partial, "xb") as file:
                draft = Draft(file)
                yield draft
                file.flush()
                os.fsync(file.fileno())
            if overwrite:
                draft.name = stem + suffix
                os.replace(partial, (self / draft.name).path)
            else:
                names = self._free_names(stem, suffix)
                draft.name = next(name for name in names if _claim(partial, (self / name).path))
        finally:
            with contextlib.suppress(OSError):
                os.unlink(partial)

    @contextlib.contextmanager
    def _publish_by_upload(self, stem: str, suffix: str, overwrite: bool) -> Iterator[Draft]:
        # An upload appears whole or not at all, but one that we abandon would be completed.
        with tempfile.SpooledTemporaryFile(_PIECE_BYTES) as spool:
            draft = Draft(spool)
            yield draft
            upload = _Upload(stem + suffix) if overwrite else self._next_upload(stem, suffix)
            spool.seek(0)
            upload.digests.add(_digest(spool))
            self._unconfirmed[stem + suffix] = upload
            spool.seek(0)
            path = (self / upload.name).path
            with self.filesystem.open_output_stream(path, compression=None) as stream:
                shutil.copyfileobj(spool, stream, 2**20)
            self._unconfirmed.pop(stem + suffix, None)
            draft.name = upload.name

    def _next_upload(self, stem: str, suffix: str) -> _Upload:
        """The upload that failed, unless another file has taken its name since. Else a new one."""
        failed = self._unconfirmed.get(stem + suffix)
        if failed is not None:
            if not self.exists(failed.name):
                return failed
            with self.filesystem.open_input_file((self / failed.name).path) as stored:
                if _digest(stored) in failed.digests:
                    return failed
        return _Upload(next(self._free_names(stem, suffix)))

    def remove_file(self, name: str) -> None:
        if self.exists(name):
            self.filesystem.delete_file((self / name).path)
        if "/" in name:
            (self / posixpath.dirname(name)).remove_if_empty()

    def remove_if_empty(self) -> None:
        """Removes the folder if it holds no file. It never raises."""
        with contextlib.suppress(Exception):
            if self.is_local:
                os.rmdir(self.path)
            elif not self.files():
                self.filesystem.delete_dir(self.path)

    def _free_names(self, stem: str, suffix: str) -> Iterator[str]:
        if self.shared and not self.is_local:
            stem = f"{stem}_{uuid.uuid4().hex[:8]}"
        for count in itertools.count(1):
            name = f"{stem}{suffix}" if count == 1 else f"{stem}_{count}{suffix}"
            if not self.exists(name):
                yield name


def _digest(file: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    while piece := file.read(_PIECE_BYTES):
        digest.update(piece)
    return digest.digest()


def _claim(partial: str, path: str) -> bool:
    """Gives a file its name unless that is taken. A rename would overwrite; a link does not."""
    try:
        os.link(partial, path)
    except FileExistsError:
        return False
    except OSError:  # some network and FUSE filesystems have no hard links
        if os.path.lexists(path):
            return False
        os.rename(partial, path)
    return True
