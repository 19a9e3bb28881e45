"""What the served page may ask. It names episodes by their keys, and never a file."""

from rllib_tools.analysis.difference import parting
from rllib_tools.analysis.query.where.search import Picked, search
from rllib_tools.analysis.tables import curves
from rllib_tools.episodes.naming import Selection
from rllib_tools.viewer import changes, overview
from rllib_tools.viewer.episode import OpenEpisode
from rllib_tools.viewer.follower import Follower
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import encoded

_MAX_SUGGESTIONS = 1000


class Answers:
    """The server's routes, one for each public method. static/bundled.js has the same."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def version(self) -> str:
        """Looks for new files, and returns a text that changes when there are any."""
        self._follower.refresh()
        return self._follower.version

    def overview(self) -> Data:
        """The trials, their groups, and the incidents."""
        version = self._follower.version
        return {**overview.overview(self._follower.contents), "version": version}

    def statistics(self) -> list[str]:
        """The metrics to suggest for the chart."""
        contents = self._follower.contents
        found = curves.suggestions(contents.episodes, contents.entries, Selection())
        return found[:_MAX_SUGGESTIONS]

    def curve(self, statistic: str) -> list[Data]:
        """A metric's mean in each evaluation."""
        contents = self._follower.contents
        if not contents.entries:
            return []
        return overview.curve(contents, self._follower.scores(contents, statistic))

    def rows(self, incidents: bool, trial: str, where: str) -> list[Data]:
        """The table of episodes. An empty `trial` or `where` keeps all."""
        contents = self._follower.contents
        every = contents.incidents if incidents else contents.entries
        entries = [entry for entry in every if trial in ("", contents.trial_of(entry))]
        picked: Picked = dict.fromkeys(entries)
        if where and entries:
            picked = search(where, entries, every, contents.episodes_of(entries[0]).loader)
        return overview.rows(contents, picked)

    def same_seed(self, key: str) -> list[Data]:
        """The episodes that have this episode's seed."""
        contents = self._follower.contents
        seed = contents.entry(key).seed
        own = [entry for entry in contents.entries if seed is not None and entry.seed == seed]
        return overview.rows(contents, dict.fromkeys(own))

    def compare(self, a: changes.Evaluation, b: changes.Evaluation) -> Data:
        """What changed between two evaluations."""
        return changes.between(self._follower.contents, (a[0], a[1]), (b[0], b[1]), Selection())

    def dip(self, trial: str) -> Data:
        """What changed at a trial's largest fall."""
        return changes.at_dip(self._follower.contents, trial, Selection())

    def episode(self, key: str, patterns: list[str]) -> Data:
        """An episode's summary, and the names of its series that match the patterns."""
        return self._open(key, patterns).description

    def series(self, key: str, patterns: list[str], name: str) -> Data:
        """The steps and values of one series."""
        return self._open(key, patterns).series(name)

    def parting(self, key: str, other: str) -> tuple[int, str] | None:
        """The first step and field in which two episodes differ."""
        contents = self._follower.contents
        found = parting(*(contents.load(contents.entry(each)) for each in (key, other)))
        return None if found is None else (found.step, found.field)

    def frame(self, key: str, name: str, step: int) -> Data:
        """One picture, recorded or replayed."""
        frames = self._follower.frames(self._follower.contents.entry(key), name)
        png = frames.frame(step)
        return {"caption": frames.caption, "png": png and encoded(png)}

    def _open(self, key: str, patterns: list[str]) -> OpenEpisode:
        entry = self._follower.contents.entry(key)
        return self._follower.open(entry, Selection(tuple(patterns) or None))
