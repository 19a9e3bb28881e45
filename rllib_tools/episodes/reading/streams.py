"""Opens an episode file as UTF-8 bytes, however it was compressed or saved."""

import contextlib
import gzip
import io
import json
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow
import pyarrow.fs

from rllib_tools.episodes.errors import StorageError
from rllib_tools.support.paths import display

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BUFFER = 2**20


@contextlib.contextmanager
def _storage(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StorageError(f"Cannot read {name}: {error}") from error


class _Stored(io.RawIOBase):
    """A file whose own errors are told from those of a decompressor, which raises the same."""

    def __init__(self, filesystem: pyarrow.fs.FileSystem, path: str) -> None:
        self._name = display(filesystem, path)
        self._file: pyarrow.NativeFile = None
        with _storage(self._name):
            self._file = filesystem.open_input_file(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _storage(self._name):
            return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _storage(self._name):
            return int(self._file.readinto(buffer))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()


class _Pieces(io.RawIOBase):
    """Reads a decoder piecewise, so that damage loses only what comes after it."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(min(len(buffer), 2**16))
        buffer[: len(data)] = data
        return len(data)


def _zstd_reader(filesystem: pyarrow.fs.FileSystem, path: str) -> Callable[[int], bytes]:
    def open_stream() -> pyarrow.NativeFile:
        return pyarrow.CompressedInputStream(
            io.BufferedReader(_Stored(filesystem, path), _BUFFER), "zstd"
        )

    stream, position, damaged = open_stream(), 0, False

    def read(size: int) -> bytes:
        nonlocal stream, position, damaged
        try:
            data: bytes = stream.read(1 if damaged else size)
        except OSError:
            if damaged:
                raise
            # pyarrow drops the good part of a read that meets damage, so that is read again.
            stream, damaged = open_stream(), True
            for start in range(0, position, _BUFFER):
                stream.read(min(_BUFFER, position - start))
            data = stream.read(1)
        position += len(data)
        return data

    return read


@contextlib.contextmanager
def open_utf8(filesystem: pyarrow.fs.FileSystem, path: str) -> Iterator[io.BufferedReader]:
    """Opens a file as UTF-8 bytes. Its first bytes tell the compression, whatever its name."""
    with io.BufferedReader(_Stored(filesystem, path), _BUFFER) as file:
        magic = file.peek(4)[:4]
        stream: io.BufferedReader[Any] = file
        if magic.startswith(GZIP_MAGIC):
            stream = io.BufferedReader(_Pieces(gzip.GzipFile(fileobj=file).read1), _BUFFER)
        elif magic == ZSTD_MAGIC:
            stream = io.BufferedReader(_Pieces(_zstd_reader(filesystem, path)), _BUFFER)
        if json.detect_encoding(stream.peek(4)[:4]) == "utf-16":
            # Windows PowerShell writes this for `>`. A character takes up to 4 bytes in UTF-8.
            text = io.TextIOWrapper(stream, "utf-16", newline="")
            stream = io.BufferedReader(_Pieces(lambda size: text.read(size // 4).encode()), _BUFFER)
        yield stream
