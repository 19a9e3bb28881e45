"""The files of one `run_id`, or of one Tune trial. A run that was resumed may have several."""

import dataclasses
import datetime
import functools
import math
import posixpath
from dataclasses import dataclass, field
from typing import NamedTuple

from rllib_tools.episodes.episode import id_from
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder
from rllib_tools.runs.iterations import WINDOW, Iterations
from rllib_tools.runs.settings import (
    History,
    Parameters,
    Settings,
    is_hash,
    parameters_file,
    parameters_of,
)
from rllib_tools.runs.sources import released
from rllib_tools.runs.sources.reading import read_object
from rllib_tools.runs.sources.record import Record
from rllib_tools.runs.sources.tune import Trial


class StintKey(NamedTuple):
    """What tells a stint from the others under a path.

    Attributes:
        folder: Only where there is no id, or version 0.1.0 gave one id to several trials.
    """

    trial: str | None
    run_id: str | None
    folder: str | None = None
    label: str | None = None

    @classmethod
    def of(
        cls, trial: str | None, run_id: str | None, folder: str, label: str | None
    ) -> "StintKey":
        """The key for the fields of an episode, or of a record, in a run folder."""
        is_ambiguous = trial == posixpath.basename(folder) and run_id == id_from(trial)
        return cls(trial, run_id, folder if is_ambiguous else None, label)


class Resumed(NamedTuple):
    """The checkpoint that a stint started from, as far as its files tell.

    Attributes:
        num_episodes: How many training had finished by then.
    """

    iteration: int
    run_id: str | None = None
    num_episodes: float = math.nan


@dataclass(eq=False)
class Stint:
    """The files of one stint.

    Attributes:
        folder: The run folder. Its path is empty if the episodes are not where a run puts them.
        tune: Tune's files, which are in another folder if there is an `output_dir`.
        event_files: What `LogResults` wrote for TensorBoard.
    """

    key: StintKey
    folder: Folder
    records: list[Record] = field(default_factory=list)
    tune: Trial | None = None
    event_files: list[str] = field(default_factory=list)
    episodes: list[Entry] = field(default_factory=list)
    incidents: list[Entry] = field(default_factory=list)
    _at_evaluations: dict[str | None, Settings] = field(default_factory=dict)

    @property
    def has_results(self) -> bool:
        """Whether training has written a result or an error. Only the listing is looked at."""
        in_tune = self.tune and sum(
            size for n, size in self.tune.sizes.items() if "params" not in n
        )
        return bool(in_tune or self.event_files or any(each.files for each in self.records))

    def read(self) -> History:
        """Reads how training went, from the best source for each iteration."""
        if self.key.label is not None:  # the scores of a checkpoint
            return History(settings=self._of_last_evaluation())
        recorded = [record.read() for record in self.records]
        iterations = Iterations.joined([each.iterations for each in recorded])
        # A trial that an earlier release started has no record of its first iterations.
        lacks_start = not len(iterations) or iterations.numbers[0] > 1
        earlier = Iterations()
        if lacks_start and self.event_files:
            keys: dict[str, str] = {}
            earlier = Iterations.of(released.event_rows(self.folder, self.event_files, keys), keys)
        tunes = History()
        if self.tune is not None:
            tunes = self.tune.read(
                with_results=lacks_start and not len(earlier), is_recorded=bool(self.key.run_id)
            )
        settings = self._of_last_evaluation()
        settings = settings | tunes.settings if len(tunes.iterations) else tunes.settings | settings
        for each in recorded:
            settings |= each.settings
        if lacks_start:
            window = settings.get("metrics_num_episodes_for_smoothing")
            earlier = (earlier if len(earlier) else tunes.iterations).with_estimated_episodes(
                window if isinstance(window, int) else WINDOW
            )
            iterations = Iterations.joined([earlier, iterations])
        error = (recorded[-1].error if recorded else None) or tunes.error
        remarks = [remark for each in (*recorded, tunes) for remark in each.remarks]
        measurements = recorded[-1].measurements if recorded else []
        return History(iterations, settings, error, remarks, measurements)

    def parameters_at(self, entry: Entry | None) -> Parameters:
        """The hyperparameters of an evaluation, or else the last known. Empty if none are."""
        own = self.recorded_parameters_at(entry)
        return own or self._tunes_parameters

    def recorded_parameters_at(self, entry: Entry | None) -> Parameters:
        """Like `parameters_at`, but only from our own files."""
        entry = entry or (self.episodes[-1] if self.episodes else None)
        found = self._settings_at(entry).parameters if entry else {}
        return found or (self.records[-1].settings.parameters if self.records else {})

    @functools.cached_property
    def resumed(self) -> Resumed | None:
        """The checkpoint that it started from, or None if it trained from scratch."""
        first: dict[str, float] = {}
        if self.tune is not None:
            first = next(self.tune.rows({}, [], {}), {})
        if not first and not self.records:
            first = next(released.event_rows(self.folder, self.event_files, {}), {})
        if first and (first["iteration"] <= 1 or first.get("iterations_since_restore") != 1):
            return None
        count = first.get("rllib/count_lifetime", math.nan) - first.get("rllib/count", 0)
        if self.records:
            continues = self.records[0].header.get("continues")
            return continues and Resumed(continues["iteration"], continues["run_id"], count)
        if first:
            return Resumed(int(first["iteration"]) - 1, None, count)
        entry = min(self.episodes, key=lambda each: each.written_at or "", default=None)
        # A Tune trial that is restored keeps its id.
        if entry is None or not entry.resumed_from or entry.trial != "default":
            return None
        return Resumed(entry.resumed_from)

    def times(self, iterations: Iterations) -> list[float]:
        """When its iterations ended, or else its evaluations, in seconds since 1970."""
        known = [each for each in iterations["time"].tolist() if not math.isnan(each)]
        written = {entry.written_at for entry in self.episodes if entry.written_at}
        return sorted(known or (datetime.datetime.fromisoformat(t).timestamp() for t in written))

    @functools.cached_property
    def _tunes_parameters(self) -> Parameters:
        return self.tune.parameters([]) if self.tune else {}

    def _of_last_evaluation(self) -> Settings:
        if not self.episodes or not self.folder.path:
            return Settings()
        parts = released.listed_parts(self.folder, self.key.run_id)
        return parts | self._settings_at(self.episodes[-1])

    def _settings_at(self, entry: Entry) -> Settings:
        """What `RecordEvaluation` wrote to params/. It has the env's name only as a hash."""
        digest, name = entry.params_digest, parameters_file(entry.params_digest)
        if name is None or not entry.file.run_folder:
            return Settings()
        if digest not in self._at_evaluations:
            folder = dataclasses.replace(self.folder, path=entry.file.run_folder)
            stored = read_object(folder, name, [])
            parts = stored.pop("__parts__", {})
            parameters = parameters_of(stored)
            key = "evaluation_config/env" if "evaluation_config/env" in parameters else "env"
            if entry.env_id is not None and is_hash(parameters.get(key)):
                parameters[key] = entry.env_id
            found = Settings(parameters, parts.get("connectors"), parts.get("callbacks"))
            self._at_evaluations[digest] = found
        return self._at_evaluations[digest]
