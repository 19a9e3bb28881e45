"""`LogResults`."""

import functools
import math
from dataclasses import dataclass

from ray.rllib.utils.metrics import NUM_MODULE_STEPS_TRAINED

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.callbacks.outcomes import Outcome
from rllib_tools.callbacks.run_record import OutcomeCollector, RunRecord
from rllib_tools.capture.listener import Listener, Source
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.naming import printable
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import Append, EventJournal
from rllib_tools.output.tensorboard import events
from rllib_tools.runtime.feature import Feature, Report
from rllib_tools.runtime.results import scalars
from rllib_tools.runtime.run import LiveRun

_HOUSEKEEPING = {"done", "pid", "timestamp"}


@dataclass(frozen=True, kw_only=True)
class ResultsSettings(OutputSettings):
    """The options of `LogResults`.

    Args:
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """


class _ResultLog(Feature):
    """Appends the numbers of each result to an event file, and to the run's record."""

    def __init__(self, run: LiveRun, folder: Folder, record: RunRecord) -> None:
        self._run = run
        self._folder = folder
        self._record = record

    def receive(self, source: Source, contents: list[Outcome]) -> None:
        self._record.receive(source, contents)

    @functools.cached_property
    def _journal(self) -> EventJournal:
        return EventJournal(self._folder, self._run.run_id)

    def react(self, report: Report) -> None:
        numbers = dict(scalars(report.fresh))
        values = {
            printable(path): value
            for path, value in numbers.items()
            if path not in _HOUSEKEEPING and _is_data(path, numbers)
        }
        event = events.point(self._run.env_steps, values)
        tally = self._run.faults.callbacks[report.source]
        self._run.writes.submit(Append(self._journal, event, "the results", tally))
        if report.ends_iteration:
            self._record.write(values)


def _is_data(path: str, numbers: dict[str, float]) -> bool:
    """NaN is RLlib's "no data", but for the loss of a module that has been trained."""
    module, _, name = path.rpartition("/")
    if name == "total_loss" and numbers.get(f"{module}/{NUM_MODULE_STEPS_TRAINED}", 0) > 0:
        return True
    return not math.isnan(numbers[path])


class LogResults(Callback):
    """Writes the run's record for `check` and the other commands, and its results to TensorBoard.

    The record is run.json and results.jsonl, with exact figures of all training episodes.
    """

    options = Options(ResultsSettings)
    _settings: ResultsSettings

    def _listener(self, runner: Runner) -> Listener:
        return OutcomeCollector()

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        output_dir = self._settings.output_dir
        root = run.writable_folder(output_dir)
        # Not beside Tune's event file: TensorBoard follows only one live file in a folder.
        folder = run.claim(root / "results", repr(self))
        record = run.add(RunRecord(run, root, has_output_dir=output_dir is not None))
        return _ResultLog(run, folder, record)
