"""Stores an evaluation's episodes, in our format or by the user's writer, and its config."""

import functools
import json
from collections.abc import Iterator

from ray.rllib.offline import OutputWriter

from rllib_tools.compat import private
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.convert import to_batch
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.writer import JsonlWriter
from rllib_tools.output.episode_files import Spool, publish_episodes
from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.write import Call, Heartbeat, Tally, Write
from rllib_tools.runs.settings import parameters_file
from rllib_tools.runtime.run import LiveRun, StoredFile
from rllib_tools.runtime.settings import class_names, stored_parameters
from rllib_tools.support.log import describe_failure


class EvaluationWrite(Write):
    """The write of one evaluation's episodes. `stored` gets the path once they are written."""

    def __init__(
        self,
        summaries: list[Episode],
        spool: Spool,
        folder: Folder,
        options: EvaluationOptions,
        stored: StoredFile,
        tally: Tally,
    ) -> None:
        self._iteration = summaries[0].iteration or 0
        super().__init__(f"the evaluation of iteration {self._iteration} to {folder}", tally)
        self.size, self.units = spool.size, len(summaries)
        self._unsent = summaries
        self._spool = spool
        self._folder = folder
        self._options = options
        self._stored = stored

    def perform(self, progress: Heartbeat) -> None:
        name, make_writer = iteration_name(self._iteration), self._options.writer
        if make_writer is None:
            parts = (part for each in self._unsent for part in self._line(each, progress))
            self._stored.path = publish_episodes(
                self._folder, name, parts, self._options.compression
            )
            return
        # A folder of its own: two JsonWriters made within a second overwrite each other.
        folder = self._folder.new_folder(name)
        try:
            self._send(make_writer(folder.uri), progress)
        finally:
            folder.remove_if_empty()
        self._stored.path = str(folder)

    def release(self, *, lost: bool) -> None:
        self._spool.close()

    def _send(self, writer: OutputWriter, progress: Heartbeat) -> None:
        num_sent = 0
        try:
            for summary in self._unsent:
                episode = record.decode(record.parse(b"".join(self._line(summary, progress))))
                if isinstance(writer, JsonlWriter):
                    writer.write(episode)
                else:
                    writer.write(to_batch(episode))
                num_sent += 1
        finally:
            private.close_writer(writer)
            # Another try must not send these twice. An upload has them only once it is closed.
            self._unsent = self._unsent[num_sent:]
            self.units = len(self._unsent)

    def _line(self, summary: Episode, progress: Heartbeat) -> Iterator[bytes]:
        yield record.encode_summary(summary, Encoder())
        yield self._spool.get(summary.index or 0)
        progress()


def keep_parameters(run: LiveRun, options: EvaluationOptions, kept: set[str]) -> str | None:
    """Writes the config to params/ unless that file is in `kept`, and returns its digest.

    Tune's params.json will not do: PBT changes the config, and an `output_dir` lacks that file.
    """
    try:
        stored = stored_parameters(run, has_output_dir=options.output_dir is not None)
        stored["__parts__"] = class_names(run)
    except Exception:  # the episodes are worth more than these
        run.warn("parameters", describe_failure("Noting the hyperparameters"))
        return None
    digest = f"params-{fingerprint(stored)}"
    file = run.folder(options.output_dir) / str(parameters_file(digest))
    if str(file) not in kept:
        kept.add(str(file))
        text = json.dumps(stored, indent=1).encode()
        write = functools.partial(file.parent.write, file.name, text)
        run.writes.submit(Call(write, "the hyperparameters", run.faults.callbacks["evaluation"]))
    return digest
