"""The episodes that the page is about, at one moment."""

import hashlib
import posixpath
from collections import Counter
from typing import Any

from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.episodes.codec.record import WHOLE, Parts
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.errors import OnlyIncidentsError
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.progress import Track
from rllib_tools.viewer.scanner import CachingScanner


class Contents:
    """The picked episodes of evaluations, and the incidents of their runs.

    Attributes:
        evaluations: The entries by trial and iteration.
        keys: What stands for each episode in the page's address.
    """

    def __init__(self, scanner: CachingScanner, pick: Query, track: Track) -> None:
        self.scanner = scanner
        self.files = scanner.found.files
        self.pick = pick
        self.entries: list[Entry] = []
        self.incidents: list[Entry] = []
        # By whether it is of the incidents.
        self._opened: dict[bool, Episodes] = {}
        if self.files:
            self._open(track)
        self.evaluations = self.episodes.evaluations(self.entries) if self.entries else {}
        self._trials = {own[0].run_id: trial for (trial, _), own in self.evaluations.items()}
        every = [*self.entries, *self.incidents]
        uses = Counter(entry.episode_id for entry in every)
        self.keys: dict[Entry, str] = {}
        for entry in every:
            has_own_id = entry.episode_id and uses[entry.episode_id] == 1
            self.keys[entry] = entry.episode_id if has_own_id else _key_by_place(entry)
        self._by_key = {key: entry for entry, key in self.keys.items()}

    @property
    def episodes(self) -> Episodes:
        """The index of the evaluations' episodes. Raises if there are only incidents."""
        if False not in self._opened:
            raise ValueError("There are no evaluations here.")
        return self._opened[False]

    def episodes_of(self, entry: Entry) -> Episodes:
        """The index that holds an entry: that of the evaluations, or that of the incidents."""
        return self._opened[bool(entry.incident)]

    def trial_of(self, entry: Entry) -> str:
        """The name of an entry's run. An incident's run is named as among the evaluations."""
        own = self.episodes_of(entry).trial_of(entry)
        if not entry.incident:
            return own
        if entry.run_id in self._trials:
            return self._trials[entry.run_id]
        is_taken = own in self._trials.values()
        return f"{own} ({entry.run_id})" if is_taken else own

    def entry(self, key: str) -> Entry:
        """The episode that a key in the page's address stands for."""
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
        path, pick, scanner = self.scanner.path, self.pick, self.scanner
        options: dict[str, Any] = {"player": pick.player, "metric": pick.metric, "scanner": scanner}
        try:
            first = Episodes(path, track, incidents=pick.incidents, **options)
        except OnlyIncidentsError:
            first = Episodes(path, track, incidents=True, **options)
        self._opened[first.incidents] = first
        if first.incidents:
            self.incidents = first.pick(pick)
            return
        self.entries = first.pick(pick)
        if any(file.holds_incidents and scanner.scan(file)[0] for file in self.files):
            kept = self._opened[True] = Episodes(path, track, incidents=True, scanner=scanner)
            runs = {entry.run_id for entry in self.entries}
            takes_all = pick == Query(player=pick.player)
            self.incidents = [entry for entry in kept.stored if takes_all or entry.run_id in runs]


def _key_by_place(entry: Entry) -> str:
    """A key for an episode without an id of its own. It stays if the experiment is moved."""
    place = entry.trial, entry.run_id, posixpath.basename(entry.file.path), entry.offset
    return hashlib.sha256(ascii((*place, entry.written_at)).encode()).hexdigest()[:16]
