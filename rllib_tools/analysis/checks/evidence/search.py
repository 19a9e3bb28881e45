"""Finds the runs under a path, from their episodes, their incidents and their results."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rllib_tools.analysis.checks.evidence.results import PATHS, Results
from rllib_tools.analysis.checks.evidence.run import Evidence, Stored
from rllib_tools.analysis.checks.evidence.settings import Settings, read_parameters, read_settings
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.query.results import TUNES_FILE, logged_rows, run_id_of, tunes_rows
from rllib_tools.episodes.errors import EpisodeFileError, StorageError
from rllib_tools.episodes.parameters import Parameters, parameters_file, parameters_of
from rllib_tools.episodes.reading.catalog import Scanner
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.reading.files import Found, find_files
from rllib_tools.output.folder import Folder
from rllib_tools.support.checks import listing
from rllib_tools.support.paths import (
    Readable,
    TuneResults,
    locate,
    locate_record,
    output_dir_in,
)

_TUNES_PARAMETERS = "params.json"
_TUNES_ERROR = "error.txt"


@dataclass
class _Run:
    """Where one run's files are. Tune's folder is another than ours if there is an `output_dir`."""

    folder: Folder
    run_id: str | None = None
    name: str | None = None
    tunes_folder: Folder | None = None
    entries: list[Entry] = field(default_factory=list)
    incidents: list[Entry] = field(default_factory=list)

    @property
    def is_scored_checkpoint(self) -> bool:
        """Whether `evaluate` wrote it, so that no results of training are its own."""
        return bool(self.entries and self.entries[0].label)


class _Listed(Scanner):
    """Gives the catalogs of the episodes and the incidents one listing."""

    def __init__(self, found: Found) -> None:
        self._found = found

    def find(self, path: Readable) -> Found:
        return self._found


def runs_under(
    path: Readable, run_id: str | None = None, scanner: Scanner | None = None
) -> Iterator[Evidence]:
    """Yields the evidence of each run under a path, or only of the run with this id."""
    search = _Search(path, scanner)
    runs = [run for run in search.runs if run_id in (None, run.run_id) or run.run_id is None]
    if isinstance(path, TuneResults):  # other experiments may share its output_dir
        runs = [run for run in runs if run.tunes_folder is not None]
    for name, run in zip(_names(runs), runs, strict=True):
        yield search.evidence(name, run)


class _Search:
    """The runs under a path."""

    def __init__(self, path: Readable, scanner: Scanner | None) -> None:
        self._path = path
        self._root = Folder(*locate_record(path))
        self._remarks: list[str] = []
        self._runs: dict[tuple[str, str | None], _Run] = {}
        self._episodes = self._incidents = None
        tunes = Folder(*locate(path))
        if posixpath.basename(tunes.path) in (TUNES_FILE, _TUNES_PARAMETERS):
            self._add_trial(_parent(tunes))
            return
        scanner = scanner or _Listed(find_files(path))
        self._episodes = self._index(scanner, incidents=False)
        self._incidents = self._index(scanner, incidents=True)
        if not scanner.find(path).is_file:
            self._add_results(tunes)
        self._leave_out_scores()

    @property
    def runs(self) -> list[_Run]:
        """In the order of their folders."""
        return sorted(self._runs.values(), key=lambda run: run.folder.path)

    def _run(self, folder: str, run_id: str | None) -> _Run:
        if (folder, run_id) not in self._runs:
            self._runs[folder, run_id] = _Run(Folder(self._root.filesystem, folder), run_id)
        return self._runs[folder, run_id]

    def _index(self, scanner: Scanner, *, incidents: bool) -> Episodes | None:
        if not any(file.holds_incidents == incidents for file in scanner.find(self._path).files):
            return None
        try:
            index = Episodes(self._path, incidents=incidents, scanner=scanner)
        except StorageError:
            raise
        except EpisodeFileError as error:  # the folder has other files of that kind
            self._remarks.append(str(error))
            return None
        for entry in index.pick(Query()):
            run = self._run(entry.file.run_folder, entry.run_id)
            (run.incidents if incidents else run.entries).append(entry)
            run.name = run.name or index.trial_of(entry)
        return index

    def _add_results(self, tunes: Folder) -> None:
        names = self._root.files()
        for name in names:
            folder, _, file = (self._root / name).path.rpartition("/results/")
            if folder and run_id_of(file):
                self._run(folder, run_id_of(file))
        for name in names if tunes.path == self._root.path else tunes.files():
            if posixpath.basename(name) in (TUNES_FILE, _TUNES_PARAMETERS):
                self._add_trial(_parent(tunes / name))

    def _add_trial(self, trial: Folder) -> None:
        """Gives Tune's files to the run that has recorded there, or in its `output_dir`."""
        places = [trial.path]
        if not trial.path.startswith(self._root.path):
            places += [self._root.path, (self._root / posixpath.basename(trial.path)).path]
        own = [run for run in self._runs.values() if run.folder.path in places]
        own = [run for run in own if not run.is_scored_checkpoint]
        if len(own) != 1:
            own = [self._runs.setdefault((trial.path, None), _Run(trial))]
        own[0].tunes_folder = trial

    def _leave_out_scores(self) -> None:
        """What `evaluate` wrote into a run's folder is no further trial, nor part of that one."""
        trained = {run.folder.path for run in self.runs if not run.is_scored_checkpoint}
        names = []
        for key, run in list(self._runs.items()):
            if run.is_scored_checkpoint and run.folder.path in trained:
                names.append(run.name)
                del self._runs[key]
        if names:
            self._remarks.append(
                f"The scores of `evaluate` in a run's folder are left out: {listing(names, 5)}. "
                "To check a checkpoint, give its path."
            )

    def evidence(self, name: str, run: _Run) -> Evidence:
        """Reads a run's results and settings. Its episodes are read when a check asks."""
        remarks = list(self._remarks)
        source, results = _results_of(run, remarks)
        settings = _settings_of(run, results, remarks)
        error = run.tunes_folder and _error_in(run.tunes_folder)
        if error:
            remarks.append(f"{name} has raised: {error}")
        config = results.latest.get("config")
        if run.run_id is None and isinstance(config, dict) and output_dir_in(config):
            remarks.append("What was recorded is in the run's output_dir. Check that for the rest.")
        return Evidence(
            trial=name,
            folders=[source, run.tunes_folder or run.folder, run.folder],
            settings=settings,
            results=results,
            evaluated=_stored(self._episodes, run.entries),
            kept=_stored(self._incidents, run.incidents),
            remarks=remarks,
        )


def _results_of(run: _Run, remarks: list[str]) -> tuple[Folder, Results]:
    """Those of `LogResults`, which are quicker to read, or else Tune's; and their folder."""
    logged = Results()
    if run.folder.path and run.run_id is not None:
        logged = Results(logged_rows(run.folder, run.run_id, PATHS))
    if run.tunes_folder is None or len(logged.iterations):
        return run.folder, logged
    damaged: list[int] = []
    results = Results(tunes_rows(run.tunes_folder, PATHS, complain=damaged.append))
    if damaged:
        file = run.tunes_folder / TUNES_FILE
        remarks.append(f"{file} holds no result in line {listing(damaged, 5)}.")
    return run.tunes_folder, results


def _settings_of(run: _Run, results: Results, remarks: list[str]) -> Settings:
    """Tune's params.json may hold only some values, and only as they were at the start."""
    parameters: Parameters = {}
    if run.tunes_folder is not None:
        parameters |= read_parameters(run.tunes_folder, _TUNES_PARAMETERS, remarks)
    if run.entries and run.folder.path:
        name = parameters_file(run.entries[-1].params_digest)
        parameters |= read_parameters(run.folder, name, remarks)
    config = results.latest.get("config")
    if isinstance(config, dict):
        parameters |= parameters_of(config)
    return read_settings(parameters, run.folder, run.run_id)


def _names(runs: list[_Run]) -> list[str]:
    """Names each run as `--trial` knows it. One without episodes goes by its folder."""
    ways = [
        [run.name or posixpath.basename(run.folder.path) for run in runs],
        [run.folder.path for run in runs],
        [f"{run.folder.path} ({run.run_id})" for run in runs],
    ]
    uses = [Counter(names) for names in ways]
    return [
        next(names[row] for names, used in zip(ways, uses, strict=True) if used[names[row]] == 1)
        for row in range(len(runs))
    ]


def _stored(index: Episodes | None, entries: list[Entry]) -> Stored | None:
    return None if index is None else Stored(index, entries)


def _parent(file: Folder) -> Folder:
    return Folder(file.filesystem, posixpath.dirname(file.path))


def _error_in(trial: Folder) -> str | None:
    if not trial.exists(_TUNES_ERROR):
        return None
    lines = trial.read(_TUNES_ERROR).decode(errors="replace").strip().splitlines()
    return lines[-1][:200] if lines else None
