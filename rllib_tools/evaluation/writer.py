"""`JsonlWriter`, the output writer that stores episodes in our format."""

import contextlib
import uuid
import weakref
from typing import IO

from ray.rllib.offline.output_writer import OutputWriter
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.typing import SampleBatchType

from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.convert import STEP_COLUMNS, to_episodes
from rllib_tools.episodes.episode import Episode, timestamp, with_fields
from rllib_tools.output.episode_files import SUFFIXES, check_compression, compress
from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.support.log import WarnOnce
from rllib_tools.support.paths import PathLike


class JsonlWriter(OutputWriter):
    """Writes episodes as JSON lines to a new file in a folder. It never overwrites a file.

    On a local disk an episode can be read as soon as `write` returns. On an object store the file
    appears at `close`.

    Args:
        folder: A path or URI.
        compression: None, "gzip" or "zstd".

    Attributes:
        path: The file's path, or None before the first `write`.
    """

    def __init__(self, folder: "PathLike | Folder", *, compression: str | None = None) -> None:
        check_compression(compression)
        self.path: str | None = None
        self._folder = folder if isinstance(folder, Folder) else Folder.at(folder, shared=True)
        self._compression = compression
        self._file: IO[bytes] | None = None
        self._warn = WarnOnce()

    def write(self, sample_batch: Episode | SampleBatchType) -> None:
        """Writes an `Episode`, or each episode in a `SampleBatch`."""
        for episode in self._episodes(sample_batch):
            stamped = with_fields(
                episode,
                episode_id=episode.episode_id or str(uuid.uuid4()),
                written_at=episode.written_at or timestamp(),
            )
            encoder = Encoder()
            line = record.encode(stamped, encoder)
            self._warn.each(encoder.warnings())
            for part in compress(line, self._compression):
                self._append(part, episode.iteration)

    def close(self) -> None:
        """Ends the file. A later `write` starts another."""
        file, self._file = self._file, None
        if file is not None:
            self._closer()

    def __enter__(self) -> "JsonlWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _append(self, data: bytes, iteration: int | None) -> None:
        if self._file is None:
            stem = "episodes" if iteration is None else iteration_name(iteration)
            self._file, name = self._folder.open_new(stem, SUFFIXES[self._compression])
            self._closer = weakref.finalize(self, self._file.close)
            self.path = str(self._folder / name)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            # The next record must not be glued to a torn one.
            with contextlib.suppress(OSError):
                self.close()
            raise

    def _episodes(self, data: object) -> list[Episode]:
        if isinstance(data, Episode):
            return [data]
        if isinstance(data, MultiAgentBatch) and list(data.policy_batches) == ["default_policy"]:
            data = data["default_policy"]
        if not isinstance(data, SampleBatch):
            raise TypeError(
                f"JsonlWriter.write takes an rllib_tools.Episode or a single-agent SampleBatch, "
                f"not a {type(data).__name__}. To record evaluations, multi-agent ones too, use "
                ".evaluation(custom_evaluation_function=RecordEvaluation())."
            )
        if SampleBatch.OBS in data and SampleBatch.NEXT_OBS not in data:
            self._warn(
                "new_obs", "The batch has no `new_obs`: the final observation and info are null."
            )
        for name in sorted(data.keys() - {*STEP_COLUMNS, SampleBatch.INFOS}):
            self._warn(name, f"The record has no place for the batch's column {name!r}.")
        return list(to_episodes(data))
