"""Holds evaluations until they are written, and for another try if storage is down."""

import contextlib
import dataclasses
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO, Any

from ray.rllib.offline.json_writer import JsonWriter

from rllib_tools.episodes import record
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.values import Encoder
from rllib_tools.evaluation.batches import to_batch
from rllib_tools.evaluation.writer import JsonlWriter
from rllib_tools.log import logger
from rllib_tools.output.folder import Folder, iteration_name

MAX_PENDING_BYTES = 256 * 2**20
_IN_MEMORY_BYTES = 2**20


class Spool:
    """An evaluation's encoded steps by index, since lines go in order and end up counted.

    Past a megabyte they go to a temporary file, so that memory does not follow the number of
    episodes. If that disk is full they stay in memory, up to `MAX_PENDING_BYTES`.
    """

    def __init__(self) -> None:
        self.size = 0
        self._places: dict[int, bytes | tuple[int, int]] = {}
        self._in_memory = 0
        self._file: IO[bytes] | None = None

    def __contains__(self, index: object) -> bool:
        return index in self._places

    def add(self, index: int, steps: bytes) -> None:
        place = self._spill(steps) if self._in_memory + len(steps) > _IN_MEMORY_BYTES else None
        if place is None:
            if self._in_memory + len(steps) > MAX_PENDING_BYTES:
                return
            self._in_memory += len(steps)
        self._places[index] = place or steps
        self.size += len(steps)

    def get(self, index: int) -> bytes:
        place = self._places[index]
        if isinstance(place, bytes):
            return place
        assert self._file is not None
        self._file.seek(place[0])
        return self._file.read(place[1])

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _spill(self, steps: bytes) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            offset = self._file.seek(0, 2)
            if self._file.write(steps) == len(steps):
                return offset, len(steps)
        return None


@dataclasses.dataclass
class Shipment:
    """One evaluation on its way to storage."""

    iteration: int
    summaries: list[Episode]
    spool: Spool
    folder: Folder
    compression: str | None
    make_writer: Callable[[str], Any] | None
    path: str | None = None
    _num_sent: int = 0

    def send(self) -> None:
        if self.make_writer is None:
            writer = JsonlWriter(self.folder, compression=self.compression)
            writer._write_evaluation(self.iteration, self._parts(self.summaries))
            self.path = writer.path
        else:
            self._send_through(self.make_writer)

    def _send_through(self, make_writer: Callable[[str], Any]) -> None:
        # A folder of its own: two JsonWriters made within a second overwrite each other.
        folder = self.folder.new_folder(iteration_name(self.iteration))
        try:
            writer = make_writer(str(folder))
        except Exception:
            folder.remove_if_empty()
            raise
        try:
            for summary in self.summaries[self._num_sent :]:
                episode = record.decode(record.parse(b"".join(self._parts([summary]))))
                writer.write(episode if isinstance(writer, JsonlWriter) else to_batch(episode))
                self._num_sent += 1  # another try must not send it twice
        finally:
            # JsonWriter has no `close`, and an upload is finished only by closing its file.
            closable = writer.cur_file if isinstance(writer, JsonWriter) else writer
            if hasattr(closable, "close"):
                closable.close()
            folder.remove_if_empty()
        self.path = str(folder)

    def _parts(self, summaries: list[Episode]) -> Iterator[bytes]:
        for summary in summaries:
            yield from record.encode_line(summary, self.spool.get(summary.index or 0), Encoder())


class Outbox:
    """A run's evaluations that are not yet written, oldest first."""

    def __init__(self) -> None:
        self.num_errors = 0
        self.num_episodes_lost = 0
        self._pending: deque[Shipment] = deque()

    def add(self, shipment: Shipment) -> None:
        self._pending.append(shipment)
        self.send()
        while sum(each.spool.size for each in self._pending) > MAX_PENDING_BYTES:
            self._drop(f"more than {MAX_PENDING_BYTES >> 20} MiB wait to be written")

    def send(self) -> None:
        while self._pending:
            shipment = self._pending[0]
            try:
                shipment.send()
            except Exception as error:
                self.num_errors += 1
                logger.error(
                    "Cannot write the evaluation of iteration %d to %s: %r. Training goes on, and "
                    "it will be tried again.",
                    shipment.iteration,
                    shipment.folder,
                    error,
                    exc_info=not isinstance(error, OSError),
                )
                return
            self._pending.popleft().spool.close()

    def close(self) -> None:
        self.send()
        while self._pending:
            self._drop("the run has stopped")

    def faults(self) -> dict[str, int]:
        return {
            "num_write_errors": self.num_errors,
            "num_evaluations_pending": len(self._pending),
            "num_episodes_lost": self.num_episodes_lost,
        }

    def _drop(self, reason: str) -> None:
        shipment = self._pending.popleft()
        shipment.spool.close()
        self.num_episodes_lost += len(shipment.summaries)
        logger.error("The episodes of iteration %d are lost: %s.", shipment.iteration, reason)
