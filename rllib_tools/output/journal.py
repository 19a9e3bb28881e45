"""A file that grows with training. An object store cannot append, so there it comes in parts."""

import contextlib
import os
from collections.abc import Callable, Iterable

from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard import events
from rllib_tools.support.log import logger

MAX_WAITING_BYTES = 4 * 2**20


class Journal:
    """Appends whole records and holds no file open. What fails waits for the next append."""

    def __init__(self, folder: Folder, header: bytes) -> None:
        self.folder = folder
        self._header = header
        self._waiting = b""
        self._path: str | None = None
        self._num_parts = 0

    def append(self, data: bytes) -> None:
        if not (whole := self._waiting + data):
            return
        try:
            if self.folder.is_local:
                self._append_locally(whole)
            else:
                self._add_part(whole)
        except OSError:
            self.hold(data)
            raise
        self._waiting = b""

    def hold(self, data: bytes) -> None:
        """Keeps data for the next append, if there is room."""
        if len(self._waiting) + len(data) <= MAX_WAITING_BYTES:
            self._waiting += data
        else:
            logger.error("%s bytes for %s are lost: too much waits.", f"{len(data):,}", self.folder)

    def _new_file(self) -> str:
        """Returns the path of the local file to append to."""
        raise NotImplementedError

    def _part_name(self, number: int) -> tuple[Folder, str, str]:
        raise NotImplementedError

    def _append_locally(self, data: bytes) -> None:
        self._path = self._path or self._new_file()
        size = os.path.getsize(self._path) if os.path.exists(self._path) else 0
        try:
            self.folder.make()
            with open(self._path, "ab") as file:
                file.write(data if size else self._header + data)
        except OSError:
            # A torn record would make all later ones unreadable.
            with contextlib.suppress(OSError):
                os.truncate(self._path, size)
            raise

    def _add_part(self, data: bytes) -> None:
        folder, stem, suffix = self._part_name(self._num_parts + 1)
        with folder.publish(stem, suffix) as draft:
            draft.file.write(self._header + data)
        self._num_parts += 1

    def _claim(self, stem: str, suffix: str) -> str:
        file, name = self.folder.open_new(stem, suffix)
        file.close()
        return (self.folder / name).path


class EventJournal(Journal):
    """One TensorBoard run."""

    def __init__(self, folder: Folder, run_id: Callable[[], str]) -> None:
        super().__init__(folder, events.header())
        self._run_id = run_id

    def _new_file(self) -> str:
        return self._claim(events.file_name(self._run_id()), "")

    def _part_name(self, number: int) -> tuple[Folder, str, str]:
        return self.folder, events.file_name(f"{self._run_id()}.{number:06d}"), ""


class CsvJournal(Journal):
    """`<name>.csv`, or `<name>/part_000001.csv` and so on."""

    def __init__(self, folder: Folder, name: str, columns: tuple[str, ...]) -> None:
        super().__init__(folder, f"{','.join(columns)}\n".encode())
        self._name = name

    def _new_file(self) -> str:
        name = f"{self._name}.csv"
        if self.folder.shared or not self.folder.exists(name):
            return self._claim(self._name, ".csv")
        # A restored trial goes on in its file, less the row that a kill may have torn.
        with open((self.folder / name).path, "r+b") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
            file.truncate(start + file.read().rfind(b"\n") + 1)
        return (self.folder / name).path

    def _part_name(self, number: int) -> tuple[Folder, str, str]:
        return self.folder / self._name, f"part_{number:06d}", ".csv"


def append_all(appends: Iterable[tuple[Journal, bytes]]) -> None:
    """Appends to several journals. After one has failed, the others' data waits too."""
    rest = iter(appends)
    try:
        for journal, data in rest:
            journal.append(data)
    except OSError:
        for journal, data in rest:
            journal.hold(data)
        raise
