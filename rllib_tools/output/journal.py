"""A file that grows with training. An object store cannot append, so there it comes in parts."""

import contextlib
import os
from collections import deque

from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard import events
from rllib_tools.output.write import Heartbeat, Tally, Write


class Journal:
    """Appends whole records in order, and holds no file open."""

    def __init__(self, folder: Folder, header: bytes) -> None:
        self.folder = folder
        self.waiting: deque[bytes] = deque()
        self._header = header
        self._path: str | None = None
        self._num_parts = 0

    def write_waiting(self) -> None:
        """More may be added meanwhile. If this fails, all of it waits on."""
        waiting = self.waiting
        if not (records := list(waiting)):
            return
        (self._append_locally if self.folder.is_local else self._add_part)(b"".join(records))
        for _ in records:
            waiting.popleft()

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

    def __init__(self, folder: Folder, run_id: str) -> None:
        super().__init__(folder, events.header())
        self._run_id = run_id

    def _new_file(self) -> str:
        return self._claim(events.file_name(self._run_id), "")

    def _part_name(self, number: int) -> tuple[Folder, str, str]:
        return self.folder, events.file_name(f"{self._run_id}.{number:06d}"), ""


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


class Append(Write):
    """Writes this data, and all before it that still waits."""

    def __init__(self, journal: Journal, data: bytes, what: str, tally: Tally) -> None:
        super().__init__(f"{what} to {journal.folder}", tally)
        journal.waiting.append(data)
        self.key = self._journal = journal
        self.size = sum(map(len, list(journal.waiting)))

    def perform(self, progress: Heartbeat) -> None:
        self._journal.write_waiting()

    def release(self, *, lost: bool) -> None:
        if lost:
            self._journal.waiting = deque()
