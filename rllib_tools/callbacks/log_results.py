"""`LogResults`."""

import functools
import math
import sys
import time
from dataclasses import dataclass
from typing import Any

import orjson
import ray
from ray.rllib.utils.metrics import NUM_MODULE_STEPS_TRAINED

from rllib_tools.callbacks.base import Callback
from rllib_tools.callbacks.options import Options, OutputSettings
from rllib_tools.callbacks.outcomes import Outcome, OutcomeFigures, by_module
from rllib_tools.capture.listener import Listener, Source
from rllib_tools.compat.types import Runner
from rllib_tools.episodes.episode import Episode, timestamp
from rllib_tools.episodes.naming import printable
from rllib_tools.episodes.recording import CaptureSpec
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import Append, EventJournal, RecordJournal
from rllib_tools.output.tensorboard import events
from rllib_tools.runs.iterations import figures_in
from rllib_tools.runs.settings import Parameters, with_lists
from rllib_tools.runs.sources import record
from rllib_tools.runtime.feature import Feature, Report, scalars
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.settings import class_names, stored_parameters
from rllib_tools.support import envs, version

_SAVED_KEY = "record"
_INFOS = CaptureSpec(frozenset({"infos"}))

_HOUSEKEEPING = {"done", "pid", "timestamp"}


@dataclass(frozen=True, kw_only=True)
class ResultsSettings(OutputSettings):
    """The options of `LogResults`.

    Args:
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
    """


class _OutcomeCollector(Listener):
    """Gathers the outcome of each training episode on one runner."""

    def __init__(self) -> None:
        self._outcomes: list[Outcome] = []

    def capture_spec(self, source: Source, env_index: int) -> CaptureSpec | None:
        return _INFOS if source == "train" else None

    def on_episode(self, source: Source, episode: Episode) -> None:
        if source == "train":
            self._outcomes.append(Outcome.of(episode))

    def collect(self) -> list[Outcome] | None:
        outcomes, self._outcomes = self._outcomes, []
        return outcomes or None


class _RunRecord(Feature):
    """Logs each result to an event file, and each iteration or fatal error to results.jsonl."""

    def __init__(self, run: LiveRun, folder: Folder, *, has_output_dir: bool) -> None:
        self._run = run
        self._folder = folder
        self._has_output_dir = has_output_dir
        self._figures = OutcomeFigures(run, f"{_SAVED_KEY} outcomes")
        # In a checkpoint, it names the run that saved it.
        self._saved = run.saved[_SAVED_KEY] = {"run_id": None}
        self._journal: RecordJournal | None = None
        self._outcomes: list[Outcome] = []
        self._parameters: Parameters = {}
        self._is_training = False

    def before_iteration(self) -> None:
        run, self._is_training = self._run, True
        if self._journal is None:
            self._journal = RecordJournal(self._folder, self._describe())
        self._saved["run_id"] = run.run_id

    def receive(self, source: Source, contents: list[Outcome]) -> None:
        self._outcomes += contents

    @functools.cached_property
    def _events(self) -> EventJournal:
        return EventJournal(self._folder / "results", self._run.run_id)

    def react(self, report: Report) -> None:
        numbers = dict(scalars(report.fresh))
        values = {
            printable(path): value
            for path, value in numbers.items()
            if path not in _HOUSEKEEPING and _is_data(path, numbers)
        }
        event = events.point(self._run.env_steps, values)
        tally = self._run.faults.callbacks[report.source]
        self._run.writes.submit(Append(self._events, event, "the results", tally))
        if report.ends_iteration:
            self._record_iteration(values)

    def _record_iteration(self, numbers: dict[str, float]) -> None:
        run, self._is_training = self._run, False
        assert run.resumption is not None
        outcomes, self._outcomes = self._outcomes, []
        row: dict[str, Any] = {"iteration": 0, **figures_in(numbers, {})}
        row.update(iteration=run.iteration, time=time.time(), env_steps=run.env_steps)
        row["iterations_since_restore"] = run.iteration - run.resumption.iteration
        if run.algorithm.env_runner_group is not None:
            row |= {f"episodes/{k}": v for k, v in self._figures.of(outcomes).items()}
        for module, own in by_module(outcomes).items():
            row |= {f"modules/{module}/{k}": v for k, v in self._figures.of(own, module).items()}
        before, now = self._parameters, self._read_parameters()
        changed = {name: v for name, v in now.items() if repr(v) != repr(before.get(name))}
        measurements, run.measurements = run.measurements, []
        row |= {key: own for key, own in (("settings", changed), ("audit", measurements)) if own}
        self._append(row, numbers)
        run.latest_row = row

    def after_failure(self) -> None:
        error = sys.exc_info()[1]
        if self._is_training and not isinstance(error, KeyboardInterrupt):
            row = {"iteration": self._run.algorithm.iteration + 1, "time": time.time()}
            self._append({**row, "error": printable(_one_line(error)[:200])}, {})
        self._is_training = False

    def _append(self, row: dict[str, Any], numbers: dict[str, float]) -> None:
        assert self._journal is not None
        line, tally = record.encode_line(row, numbers), self._run.faults.callbacks["train"]
        self._run.writes.submit(Append(self._journal, line, "the run's record", tally))

    def _describe(self) -> bytes:
        """The contents of run.json."""
        run = self._run
        continues = {"run_id": self._saved["run_id"], "iteration": run.iteration}
        header = {
            "format": record.FORMAT,
            "run_id": run.run_id,
            "trial": run.trial,
            "started_at": timestamp(),
            "continues": continues if run.iteration else None,
            "algorithm": type(run.algorithm).__name__,
            "env_id": run.config.env and envs.name_of(run.config.env),
            "versions": {"ray": ray.__version__, "rllib_tools": version.__version__},
            **class_names(run),
            "settings": self._read_parameters(),
        }
        return orjson.dumps(header, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)

    def _read_parameters(self) -> Parameters:
        # The figures are worth more than the parameters.
        with self._run.guarded("parameters", "Noting the hyperparameters"):
            found = stored_parameters(self._run, has_output_dir=self._has_output_dir)
            self._parameters = record.storable(with_lists(found))
        return self._parameters


def _is_data(path: str, numbers: dict[str, float]) -> bool:
    """RLlib writes NaN for "no data". Only a trained module's NaN loss is a real value."""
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
        return _OutcomeCollector()

    def _feature(self, run: LiveRun, channel: str) -> Feature:
        output_dir = self._settings.output_dir
        root = run.writable_folder(output_dir)
        # Not beside Tune's event file: TensorBoard follows only one live file in a folder.
        run.claim(root / "results", repr(self))
        return _RunRecord(run, root, has_output_dir=output_dir is not None)


def _one_line(error: BaseException | None) -> str:
    """The exception's type and first line. RLlib raises an empty one in place of an env's."""
    if isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    while error and not str(error).strip() and (error.__cause__ or error.__context__):
        error = error.__cause__ or error.__context__
    return f"{type(error).__name__}: {error}".strip().splitlines()[0].removesuffix(":")
