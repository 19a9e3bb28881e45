"""Writes a run's record, run.json and results.jsonl, for `LogResults`."""

import sys
import time
import traceback
from typing import Any

import orjson
import ray

from rllib_tools.callbacks.outcomes import Outcome, OutcomeFigures, by_module
from rllib_tools.capture.listener import CaptureSpec, Listener, Source
from rllib_tools.episodes.episode import Episode, timestamp
from rllib_tools.episodes.naming import printable
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import Append, RecordJournal
from rllib_tools.runs.iterations import figures_in
from rllib_tools.runs.parameters import Parameters, with_lists
from rllib_tools.runs.sources import record
from rllib_tools.runtime.feature import Feature
from rllib_tools.runtime.run import LiveRun
from rllib_tools.runtime.settings import class_names, stored_parameters
from rllib_tools.support import envs
from rllib_tools.support.log import describe_failure
from rllib_tools.support.version import __version__

_SAVED_KEY = "record"
_INFOS = CaptureSpec(frozenset({"infos"}))


class OutcomeCollector(Listener):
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


class RunRecord(Feature):
    """Appends a line for each iteration, and one for an error that ends `train()`."""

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

    def write(self, numbers: dict[str, float]) -> None:
        """Takes the numbers of an iteration's result."""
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
        self._append(row | ({"settings": changed} if changed else {}), numbers)

    def after_failure(self) -> None:
        error = sys.exc_info()[1]
        if self._is_training and not isinstance(error, KeyboardInterrupt):
            line = "".join(traceback.format_exception_only(error)).strip().rpartition("\n")[2]
            row = {"iteration": self._run.algorithm.iteration + 1, "time": time.time()}
            self._append({**row, "error": printable(line[:200])}, {})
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
            "versions": {"ray": ray.__version__, "rllib_tools": __version__},
            **class_names(run),
            "settings": self._read_parameters(),
        }
        return orjson.dumps(header, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)

    def _read_parameters(self) -> Parameters:
        try:
            found = stored_parameters(self._run, has_output_dir=self._has_output_dir)
            self._parameters = record.storable(with_lists(found))
        except Exception:  # the figures are worth more than these
            self._run.warn("parameters", describe_failure("Noting the hyperparameters"))
        return self._parameters
