"""Finds the runs under a path."""

import itertools
import operator
import posixpath
from collections import defaultdict

from rllib_tools.episodes.reading.catalog import Scanner
from rllib_tools.episodes.reading.files import RECORD, RESULTS, Found, find_files
from rllib_tools.output.folder import Folder
from rllib_tools.runs import lineage
from rllib_tools.runs.names import Names, name_runs
from rllib_tools.runs.run import Run, Runs
from rllib_tools.runs.sources import released, tune
from rllib_tools.runs.sources.record import Record
from rllib_tools.runs.stint import Stint, StintKey
from rllib_tools.support.grouping import grouped
from rllib_tools.support.paths import Place, Readable, locate, locate_record

_STINT_FIELDS = operator.attrgetter("trial", "run_id", "label")


def open_runs(
    path: Readable,
    scanner: Scanner | None = None,
    *,
    only_incidents: bool = False,
    names: Names | None = None,
) -> Runs:
    """The runs under a path. It loads neither Ray nor torch, and no pickle.

    Args:
        scanner: Lists and reads the episode files, for those who need their entries too.
        only_incidents: Leaves the evaluations' episodes unread, which is quicker.
        names: The names that runs have had so far, which they keep.
    """
    search = _Search(path, scanner or Scanner(), only_incidents)
    stints = sorted(search.stints.values(), key=lambda stint: stint.folder.path)
    chains = lineage.chains(stints)
    given = name_runs(
        [own[0] for own, _ in chains], search.root.path, {} if names is None else names
    )
    return Runs([Run(name, *chain) for name, chain in zip(given, chains, strict=True)])


def files_of_training(found: Found) -> dict[str, int]:
    """The size of each file that `open_runs` reads beside the episodes."""
    return {path: size for path, size in found.others.items() if _is_of_training(path)}


def _is_of_training(path: str) -> bool:
    is_ours = any(each.fullmatch(path) for each in (RECORD, RESULTS, released.EVENT_FILE))
    return is_ours or posixpath.basename(path) in tune.FILES


def _written_at(stint: Stint) -> str:
    starts = [record.header.get("started_at") for record in stint.records]
    return max(str(each or "") for each in ["", *starts, *(e.written_at for e in stint.episodes)])


class _Search:
    """Sorts the files under a path into stints."""

    def __init__(self, path: Readable, scanner: Scanner, only_incidents: bool) -> None:
        self.root = Folder(*locate_record(path))
        self.stints: dict[StintKey, Stint] = {}
        found = scanner.find(path)
        sizes = files_of_training(found)
        if (
            found.is_file
            and _is_of_training(self.root.path)
            and not scanner.scan(found.files[0])[0]
        ):
            self.root = self._at(posixpath.dirname(self.root.path))
            sizes = self._listed(self.root)
        else:
            self._add_entries(found, scanner, only_incidents)
        # The path may be a file or a folder within a run's folder.
        above = {stint.folder.path for stint in self.stints.values()}
        above = {each for each in above if each and self.root.path.startswith(f"{each}/")}
        of_episodes = set(self.stints)
        for folder in above:
            sizes |= self._listed(self._at(folder))
        self._add_records(sizes, scanner)
        self._add_event_files(sizes)
        tunes = Folder(*locate(path))
        if tunes.path != self.root.path and not found.is_file:
            self._add_trials(tunes, self._listed(tunes))
        else:
            self._add_trials(self.root, sizes)
        if above:
            self.stints = {key: self.stints[key] for key in of_episodes}

    def _at(self, path: str) -> Folder:
        return Folder(self.root.filesystem, path)

    def _listed(self, folder: Folder) -> dict[str, int]:
        return files_of_training(find_files(Place(folder.filesystem, folder.path)))

    def _stint(self, key: StintKey, folder: str) -> Stint:
        if key not in self.stints:
            self.stints[key] = Stint(key, self._at(folder))
        elif not self.stints[key].folder.path:  # its first episodes were an exported copy
            self.stints[key].folder = self._at(folder)
        return self.stints[key]

    def _add_entries(self, found: Found, scanner: Scanner, only_incidents: bool) -> None:
        has_incidents = any(file.holds_incidents for file in found.files)
        for file in found.files:
            if only_incidents and has_incidents and not file.holds_incidents:
                continue
            folder = file.run_folder
            for (trial, run_id, label), own in itertools.groupby(
                scanner.scan(file)[0], _STINT_FIELDS
            ):
                stint = self._stint(StintKey.of(trial, run_id, folder, label), folder)
                for entry in own:
                    is_kept = entry.incident and entry.branched_from is None
                    (stint.incidents if is_kept else stint.episodes).append(entry)

    def _add_records(self, sizes: dict[str, int], scanner: Scanner) -> None:
        results = defaultdict(list)
        for path in sorted(sizes):
            if sizes[path] and (match := RESULTS.fullmatch(path)):
                results[match["folder"], match["mark"]].append(match["name"])
        for match in filter(None, map(RECORD.fullmatch, sizes)):
            folder = match["folder"]
            record = Record.open(self._at(folder), match["name"], results[folder, match["mark"]])
            if record is not None:
                key = StintKey.of(record.header.get("trial"), record.header["run_id"], folder, None)
                self._stint(key, folder).records.append(record)
            elif results[folder, match["mark"]]:
                scanner.warn(
                    f"{match[0]} is no run's record, so the results beside it are not read."
                )
        for stint in self.stints.values():
            stint.records.sort(key=lambda record: str(record.header.get("started_at")))

    def _add_event_files(self, sizes: dict[str, int]) -> None:
        by_id = {(s.key.run_id, s.folder.path): s for s in self.stints.values()}
        recorded = {stint.key.run_id for stint in self.stints.values() if stint.records}
        for match in filter(None, map(released.EVENT_FILE.fullmatch, sorted(sizes))):
            place = run_id, folder = match["run_id"], match["folder"]
            if place not in by_id and run_id not in recorded:
                trial = tune.TRIAL_ID.search(posixpath.basename(folder))
                by_id[place] = self._stint(
                    StintKey(trial[1] if trial else "default", run_id), folder
                )
            if place in by_id:
                by_id[place].event_files.append(match["name"])

    def _add_trials(self, tunes: Folder, sizes: dict[str, int]) -> None:
        """Gives Tune's files to the stint that has recorded there, or in its `output_dir`."""
        trials: dict[str, dict[str, int]] = defaultdict(dict)
        for path, size in sizes.items():
            folder, name = posixpath.split(path)
            if name in tune.FILES:
                trials[folder][name] = size
        by_folder = grouped(self.stints.values(), lambda stint: stint.folder.path)
        # Of a trial and its copies, the one with the most results stands for all.
        seen = set()
        for folder, own in sorted(trials.items(), key=lambda item: -sum(item[1].values())):
            trial, name = (
                tune.Trial(Folder(tunes.filesystem, folder), own),
                posixpath.basename(folder),
            )
            places = (
                [folder]
                if tunes is self.root
                else [folder, self.root.path, (self.root / name).path]
            )
            here = [stint for place in dict.fromkeys(places) for stint in by_folder.get(place, ())]
            trained = [stint for stint in here if stint.key.label is None]
            is_copy = name in seen and tune.TRIAL_ID.search(name)
            seen.add(name)
            if is_copy and not here:
                continue
            if len(trained) > 1:  # Tune keeps only the latest results of a folder that is reused
                trained.sort(key=_written_at)
            elif not trained:
                key = StintKey(tune.trial_id(name), None, folder)
                trained = [self.stints.setdefault(key, Stint(key, trial.folder))]
            for stint in {*trained[-1:], *(each for each in here if each.key.label)}:
                stint.tune = trial
