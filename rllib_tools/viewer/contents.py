"""The episodes that the page is about, at one moment."""

import functools
import hashlib
import os
import posixpath
from collections import Counter
from dataclasses import dataclass, field, replace

import pyarrow.fs

from rllib_tools.analysis.query.metrics import SUCCESS, Metric, MetricCache
from rllib_tools.analysis.query.picking import Episodes, NoMatchError, Query
from rllib_tools.analysis.query.players import Player
from rllib_tools.analysis.query.sweep import Sweep
from rllib_tools.analysis.tables.groups import Group, group_runs
from rllib_tools.analysis.tables.training import Progress, progress_of
from rllib_tools.episodes.codec.record import WHOLE, Parts
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.errors import OnlyIncidentsError
from rllib_tools.episodes.incidents import CRASHES
from rllib_tools.episodes.reading.catalog import Scanner
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.reading.files import EpisodeFile, Found, find_files
from rllib_tools.output.answer_files import Answer, read_answer
from rllib_tools.output.folder import Folder
from rllib_tools.runs.finding import open_runs
from rllib_tools.runs.names import Names
from rllib_tools.runs.run import Run
from rllib_tools.support.paths import Readable, locate
from rllib_tools.support.progress import Track

_NUM_METRICS = 4
_CRASHED = Metric(" or ".join(f'incident == "{each}"' for each in CRASHES), lower_is_better=True)


class CachingScanner(Scanner):
    """Lists files only at `refresh`, reads each version of a file once, and keeps the warnings.

    If `confined`, it leaves out the files that a symbolic link takes outside the path.
    """

    def __init__(self, path: Readable, *, confined: bool = False) -> None:
        super().__init__()
        self.path = path
        self.found = Found([], False, {})
        self.warnings: dict[str, None] = {}
        self._confined = confined
        self.refresh()

    def refresh(self) -> None:
        """Lists the files again. One that has not changed stays the same object."""
        listed = find_files(self.path)
        known = {(file.path, file.version): file for file in self.found.files}
        files = [known.get((file.path, file.version), file) for file in listed.files]
        inside = [file for file in files if file in self._scans or self._is_allowed(file)]
        if inside != self.found.files:
            self.warnings = {}
        count = len(files) - len(inside)
        if count:
            self.warn(f"{count} files are left out, since links to them lead outside the path.")
        self.found = listed._replace(files=inside)
        self._scans = {file: self._scans[file] for file in inside if file in self._scans}

    def find(self, path: Readable) -> Found:
        return self.found

    def anew(self) -> "CachingScanner":
        return CachingScanner(self.path, confined=self._confined)

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def _is_allowed(self, file: EpisodeFile) -> bool:
        if not self._confined or not isinstance(file.filesystem, pyarrow.fs.LocalFileSystem):
            return True
        root = os.path.realpath(locate(self.path)[1])
        return os.path.commonpath([root, os.path.realpath(file.path)]) == root


@dataclass(frozen=True)
class Memory:
    """The state that outlives one `Contents`, while a run goes on writing files."""

    names: Names = field(default_factory=dict)  # in the order in which the runs appeared
    metrics: MetricCache = field(default_factory=lambda: MetricCache(_NUM_METRICS))


class Contents:
    """The picked episodes of evaluations, and the incidents of their runs."""

    def __init__(self, scanner: CachingScanner, pick: Query, track: Track, memory: Memory) -> None:
        self.scanner = scanner
        self.memory = memory
        self.files = scanner.found.files
        self.all_runs = open_runs(scanner.path, scanner, names=memory.names)
        folder = Folder(*locate(scanner.path))
        self.answer = None if scanner.found.is_file else read_answer(folder, Answer)
        self.pick = pick = _as_handed_over(pick, self.answer)
        self.entries: list[Entry] = []
        self.incidents: list[Entry] = []
        # By whether it is of the incidents.
        self._opened: dict[bool, Episodes] = {}
        if self.files:
            self._open(track)
        # A branch of `handover` that crashed has an `incident` too, and is none of these.
        self._kept = set(self.incidents)
        self.evaluations = self.episodes.evaluations(self.entries) if self.entries else {}
        every = [*self.entries, *self.incidents]
        uses = Counter(entry.episode_id for entry in every)
        self.keys: dict[Entry, str] = {}  # what stands for each episode in the page's address
        for entry in every:
            has_own_id = entry.episode_id and uses[entry.episode_id] == 1
            self.keys[entry] = entry.episode_id if has_own_id else _key_by_place(entry)
        self._by_key = {key: entry for entry, key in self.keys.items()}
        # The entries of each trial's last evaluation.
        self.latest = {trial: own for (trial, _), own in self.evaluations.items()}
        shown = [self.all_runs.of(own[0]) for own in self.latest.values()]
        shown += map(self.all_runs.of, self.incidents)
        if not (pick.picked_by or pick.incidents) and self.kind == "runs":
            shown += (run for run in self._picked_runs if run.has_results and not run.episodes)
        self.runs = {run.name: run for run in shown}  # some may have no evaluation yet

    @functools.cached_property
    def _picked_runs(self) -> list[Run]:
        return Sweep(self.all_runs).pick_runs(self.pick.trials)

    def progress(self) -> list[Progress]:
        """How far training has come, if some run has no evaluation. It is read anew each time."""
        if self.runs.keys() <= self.latest.keys():
            return []
        every = progress_of(self.all_runs, Query(trials=self.pick.trials), only_unevaluated=False)
        return [each for each in every if each.run.name in self.runs]

    @property
    def takes_all(self) -> bool:
        """Whether no option leaves episodes out."""
        pick = self.pick
        return not (pick.trials or pick.iterations or pick.picked_by or pick.incidents)

    @functools.cached_property
    def kind(self) -> str:
        """The kind of the trials: "runs", scored "checkpoints", or "branches" of `handover`."""
        firsts = [own[0] for own in self.latest.values()]
        if firsts and all(entry.branched_from for entry in firsts):
            return "branches"
        is_training = any(run.has_results for run in self._picked_runs)
        are_levels = is_training and all(entry.baseline for entry in firsts)
        if firsts and all(entry.label for entry in firsts) and not are_levels:
            return "checkpoints"
        return "runs"

    @functools.cached_property
    def metric(self) -> Metric:
        """The page's initial metric. Branches get the default metric of `handover`."""
        is_stored = self.answer is not None and self.answer.metric is not None
        if self.kind != "branches" or is_stored or not self.pick.metric.is_return:
            return self.pick.metric
        recorded = max(self.entries, key=lambda entry: entry.branched_at)
        if recorded.incident in CRASHES:
            return _CRASHED
        if self.pick.player is None and any(entry.success is not None for entry in self.entries):
            return SUCCESS
        return self.pick.metric

    @functools.cached_property
    def groups(self) -> list[Group]:
        """The last evaluations by setting. There are none unless there are several runs."""
        trained = [own for own in self.latest.values() if not own[0].baseline]
        if self.kind != "runs" or len(trained) < 2:
            return []
        entries = [entry for own in trained for entry in own]
        return group_runs(self.episodes, self.episodes.copies.distinct(entries))

    @property
    def episodes(self) -> Episodes:
        """The index of the evaluations' episodes. Raises if there are only incidents."""
        if False not in self._opened:
            raise ValueError("There are no evaluations here.")
        return self._opened[False]

    def episodes_of(self, entry: Entry) -> Episodes:
        """The index that holds an entry: that of the evaluations, or that of the incidents."""
        return self._opened[entry in self._kept]

    def trial_of(self, entry: Entry) -> str:
        return self.all_runs.of(entry).name

    def has(self, key: str | None) -> bool:
        return key in self._by_key

    def entry(self, key: str) -> Entry:
        if key not in self._by_key:
            raise ValueError(f"There is no episode {key} here. Pick one from the table.")
        return self._by_key[key]

    def load(self, entry: Entry, parts: Parts = WHOLE) -> Episode:
        """Reads an episode, and raises if its file has changed since it was indexed."""
        episode = self.episodes_of(entry).load_one(entry, parts)
        if episode.episode_id != entry.episode_id:
            raise ValueError(f"{entry.file} has just changed. Load the page again.")
        return episode

    def _open(self, track: Track) -> None:
        pick, scanner = self.pick, self.scanner
        index = functools.partial(
            Episodes,
            scanner.path,
            track,
            scanner=scanner,
            runs=self.all_runs,
            cache=self.memory.metrics,
        )
        try:
            first = index(incidents=pick.incidents, player=pick.player, metric=pick.metric)
        except OnlyIncidentsError:
            first = index(incidents=True, player=pick.player, metric=pick.metric)
        self._opened[first.incidents] = first
        if first.incidents:
            self.incidents = first.pick(pick)
            return
        try:
            self.entries = first.pick(pick)
        except NoMatchError:
            is_training = any(run.has_results and not run.episodes for run in self._picked_runs)
            if pick.picked_by or not is_training:
                raise
        if any(file.holds_incidents and scanner.scan(file)[0] for file in self.files):
            kept = self._opened[True] = index(incidents=True)
            runs = set(map(self.all_runs.of, self.entries))
            self.incidents = [
                entry for entry in kept.stored if self.takes_all or kept.runs.of(entry) in runs
            ]


def _as_handed_over(pick: Query, answer: Answer | None) -> Query:
    """The metric and the side of a handover, unless the user names others."""
    if answer is not None and answer.metric is not None and pick.metric.is_return:
        pick = replace(pick, metric=Metric(*answer.metric))
    if answer is not None and answer.player is not None and pick.player is None:
        pick = replace(pick, player=Player(*answer.player))
    return pick


def _key_by_place(entry: Entry) -> str:
    """A key for an episode without an id of its own. It stays if the experiment is moved."""
    place = entry.trial, entry.run_id, posixpath.basename(entry.file.path), entry.offset
    return hashlib.sha256(ascii((*place, entry.written_at)).encode()).hexdigest()[:16]
