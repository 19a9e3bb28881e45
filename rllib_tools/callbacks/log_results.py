"""`LogResults`."""

import math
from dataclasses import dataclass

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.callbacks.schedule import Report, Stage
from rllib_tools.episodes.naming import printable
from rllib_tools.output import events
from rllib_tools.output.journal import EventJournal
from rllib_tools.results import scalars

_HOUSEKEEPING = {"done", "pid", "timestamp"}


@dataclass(frozen=True, kw_only=True)
class ResultsSettings(OutputSettings):
    """Args:
    output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """


class LogResults(Callback):
    """Writes each result's numbers to TensorBoard, over env steps. A plain loop writes none."""

    options = Options(ResultsSettings)
    _settings: ResultsSettings

    def _start(self) -> None:
        # Not beside Tune's event file: TensorBoard follows only one live file in a folder.
        self._journal = EventJournal(self._claim(self._root() / "results"), self._run.run_id)
        self._schedule.after_callbacks(Stage.LOG, self._write)

    def _write(self, report: Report) -> None:
        with self._writing("the results", report.result):
            values = {
                printable(path): value
                for path, value in scalars(report.fresh)
                if path not in _HOUSEKEEPING and not math.isnan(value)  # NaN is RLlib's "no data"
            }
            self._journal.append(events.point(self._run.env_steps, values))
