"""Holds evaluations until they are written, and for another try if storage is down."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator

from ray.rllib.offline import OutputWriter

from rllib_tools.compat import private
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.convert.sample_batch import to_batch
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.writer import JsonlWriter
from rllib_tools.output.episode_files import Spool, publish_episodes
from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.support.log import logger

MAX_PENDING_BYTES = 256 * 2**20


@dataclasses.dataclass
class EvaluationFile:
    """One evaluation on its way to storage."""

    iteration: int
    summaries: list[Episode]
    spool: Spool
    folder: Folder
    options: EvaluationOptions
    path: str | None = None
    _num_sent: int = 0

    def send(self) -> None:
        if self.options.writer is None:
            parts = self._parts(self.summaries)
            self.path = publish_episodes(
                self.folder, self.iteration, parts, self.options.compression
            )
        else:
            self._send_through(self.options.writer)

    def _send_through(self, make_writer: Callable[[str], OutputWriter]) -> None:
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
                if isinstance(writer, JsonlWriter):
                    writer.write(episode)
                else:
                    writer.write(to_batch(episode))
                self._num_sent += 1  # another try must not send it twice
        finally:
            private.close_writer(writer)
            folder.remove_if_empty()
        self.path = str(folder)

    def _parts(self, summaries: list[Episode]) -> Iterator[bytes]:
        for summary in summaries:
            yield record.encode_summary(summary, Encoder())
            yield self.spool.get(summary.index or 0)


class PendingFiles:
    """A run's evaluations that are not yet written, oldest first."""

    def __init__(self) -> None:
        self.num_errors = 0
        self.num_episodes_lost = 0
        self._pending: deque[EvaluationFile] = deque()

    def add(self, file: EvaluationFile) -> None:
        self._pending.append(file)
        self.send()
        while sum(each.spool.size for each in self._pending) > MAX_PENDING_BYTES:
            self._drop(f"more than {MAX_PENDING_BYTES >> 20} MiB wait to be written")

    def send(self) -> None:
        while self._pending:
            file = self._pending[0]
            try:
                file.send()
            except Exception as error:
                self.num_errors += 1
                logger.error(
                    "Cannot write the evaluation of iteration %d to %s: %r. Training goes on, and "
                    "it will be tried again.",
                    file.iteration,
                    file.folder,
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
        file = self._pending.popleft()
        file.spool.close()
        self.num_episodes_lost += len(file.summaries)
        logger.error("The episodes of iteration %d are lost: %s.", file.iteration, reason)
