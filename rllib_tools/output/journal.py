"""A file that grows with training. An object store cannot append, so there it comes in parts."""

import contextlib
import dataclasses
import functools
import os
from collections import deque

from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard import events
from rllib_tools.output.write import Heartbeat, Tally, Write


class Journal:
    def __init__(self, folder: Folder, header: bytes) -> None:
        self.folder = folder
        self.waiting: deque[bytes] = deque()
        self._header = header
        self._path: str | None = None
        self._num_parts = 0
        self._open_part: tuple[Folder, str, str] | None = None

    def write_waiting(self) -> None:
        """Writes the records that wait. If this fails, all of them wait on.

        The training thread may add more meanwhile.
        """
        waiting = self.waiting
        records = list(waiting)
        if not records:
            return
        if self.folder.is_local:
            self._append_locally(b"".join(records))
        else:
            self._add_part(b"".join(records))
        for _ in records:
            waiting.popleft()

    def _new_file(self) -> str:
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
        # A part that failed keeps its place: it may have arrived, and must then be replaced.
        if self._open_part is None:
            self._open_part = self._part_name(self._num_parts + 1)
        folder, stem, suffix = self._open_part
        with folder.publish(stem, suffix) as draft:
            draft.file.write(self._header + data)
        self._num_parts += 1
        self._open_part = None

    def _claim(self, stem: str, suffix: str) -> str:
        file, name = self.folder.open_new(stem, suffix)
        file.close()
        return (self.folder / name).path


class EventJournal(Journal):
    def __init__(self, folder: Folder, run_id: str) -> None:
        super().__init__(folder, events.header())
        self._run_id = run_id

    def _new_file(self) -> str:
        return self._claim(events.file_name(self._run_id), "")

    def _part_name(self, number: int) -> tuple[Folder, str, str]:
        return self.folder, events.file_name(f"{self._run_id}.{number:06d}"), ""


class CsvJournal(Journal):
    """A CSV file: `<name>.csv`, or `<name>/part_000001.csv` and so on."""

    def __init__(self, folder: Folder, name: str, columns: tuple[str, ...]) -> None:
        super().__init__(folder, f"{','.join(columns)}\n".encode())
        self._name = name

    def _new_file(self) -> str:
        name = f"{self._name}.csv"
        if self.folder.shared or not self.folder.exists(name):
            return self._claim(self._name, ".csv")
        # A restored trial goes on in its file, less the row that a kill may have torn.
        with open((self.folder / name).path, "r+b") as file:
            size = file.seek(0, os.SEEK_END)
            tail_start = file.seek(max(0, size - 4096))
            file.truncate(tail_start + file.read().rfind(b"\n") + 1)
        return (self.folder / name).path

    def _part_name(self, number: int) -> tuple[Folder, str, str]:
        return self.folder / self._name, f"part_{number:06d}", ".csv"


class RecordJournal(Journal):
    """A run's results.jsonl, before whose first line it writes run.json.

    If the folder has a record already, both names get a mark, as in run_2.json.
    """

    def __init__(self, folder: Folder, description: bytes) -> None:
        super().__init__(folder, b"")
        self._description = description

    @functools.cached_property
    def _name(self) -> str:
        is_taken = self.folder.exists("results.jsonl") and not self.folder.exists("run.json")
        with self.folder.publish("run_1" if is_taken else "run", ".json") as draft:
            draft.file.write(self._description)
        return f"results{draft.name.removeprefix('run').removesuffix('.json')}"

    def _new_file(self) -> str:
        return (self.folder / f"{self._name}.jsonl").path

    def _part_name(self, number: int) -> tuple[Folder, str, str]:
        folder = dataclasses.replace(self.folder / self._name, shared=False)
        return folder, f"part_{number:06d}", ".jsonl"


class Append(Write):
    """A write that adds data to a journal, along with all earlier data that still waits."""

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
