"""`LogResults`."""

import functools
import math
from dataclasses import dataclass

from ray.rllib.utils.metrics import NUM_MODULE_STEPS_TRAINED

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.episodes.naming import printable
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import Append, EventJournal
from rllib_tools.output.tensorboard import events
from rllib_tools.runtime.feature import Feature, Report
from rllib_tools.runtime.results import scalars
from rllib_tools.runtime.run import Run

_HOUSEKEEPING = {"done", "pid", "timestamp"}


@dataclass(frozen=True, kw_only=True)
class ResultsSettings(OutputSettings):
    """The options of `LogResults`.

    Args:
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """


class _ResultLog(Feature):
    """Appends the numbers of each result to an event file."""

    def __init__(self, run: Run, folder: Folder) -> None:
        self._run = run
        self._folder = folder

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


def _is_data(path: str, numbers: dict[str, float]) -> bool:
    """NaN is RLlib's "no data", but for the loss of a module that has been trained."""
    module, _, name = path.rpartition("/")
    if name == "total_loss" and numbers.get(f"{module}/{NUM_MODULE_STEPS_TRAINED}", 0) > 0:
        return True
    return not math.isnan(numbers[path])


class LogResults(Callback):
    """Writes each result's numbers to TensorBoard, over env steps. A plain loop writes none."""

    options = Options(ResultsSettings)
    _settings: ResultsSettings

    def _feature(self, run: Run, channel: str) -> Feature:
        # Not beside Tune's event file: TensorBoard follows only one live file in a folder.
        folder = run.writable_folder(self._settings.output_dir) / "results"
        return _ResultLog(run, run.claim(folder, repr(self)))
