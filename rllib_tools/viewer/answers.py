"""The server's routes. They name episodes by their keys, and never a file."""

import functools

from rllib_tools.analysis.difference import parting
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.replay.envs import Options
from rllib_tools.episodes.naming import Selection
from rllib_tools.viewer import changes, overview, replays, standings, table, training
from rllib_tools.viewer.episode import OpenEpisode, Recorded
from rllib_tools.viewer.follower import Follower
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import encoded

_MAX_SUGGESTIONS = 1000
_NUM_OPEN_EPISODES = 8
_NUM_PICTURES = 3
# A browser has few connections, so no request waits long for a replay.
_SECONDS_FOR_A_REPLAY = 0.2


class Answers:
    """The server's routes, one for each public method. static/bundled.js has the same."""

    def __init__(self, follower: Follower, options: Options) -> None:
        self._follower = follower
        self._replays = replays.Replays(options)
        self._opened = functools.lru_cache(_NUM_OPEN_EPISODES)(
            lambda entry, selection: OpenEpisode(follower.contents, entry, selection)
        )
        self._recorded = functools.lru_cache(_NUM_PICTURES)(
            lambda entry, name: Recorded(follower.contents, entry, name)
        )

    def version(self) -> str:
        """Looks for new files, and returns a text that changes when there are any."""
        self._follower.refresh()
        return self._follower.version

    def overview(self, fresh: bool = True) -> Data:
        """The trials and the incidents. With `fresh`, it first looks for new files."""
        if fresh:
            self._follower.refresh(at_once=True)
        version = self._follower.version
        return {**overview.overview(self._follower.contents), "version": version}

    def statistics(self) -> list[str]:
        contents = self._follower.contents
        found = standings.suggestions(contents.episodes, contents.entries, Selection())
        return found[:_MAX_SUGGESTIONS]

    def findings(self, trials: list[str]) -> Data:
        """What `check` finds in these trials, or with none in all."""
        return self._follower.findings(tuple(trials))

    def standings(self, statistic: str, lower: bool) -> Data:
        contents = self._follower.contents
        scores = standings.scores_of(contents, Metric(statistic, lower))
        return standings.standings(contents, scores)

    def figures(self, trials: list[str]) -> list[str]:
        return training.figure_names(self._follower.contents, trials)

    def training(self, figure: str, trials: list[str]) -> Data:
        return training.curves(self._follower.contents, figure, trials).get(figure, {})

    def rows(self, filters: Data, statistic: str, limit: int | None) -> Data:
        return table.first_rows(self._follower.contents, table.Filters(**filters), statistic, limit)

    def same_seed(self, key: str) -> list[Data]:
        contents = self._follower.contents
        seed = contents.entry(key).seed
        own = [entry for entry in contents.entries if seed is not None and entry.seed == seed]
        return overview.rows(contents, dict.fromkeys(own))

    def compare(
        self, a: changes.Evaluation, b: changes.Evaluation, statistic: str, lower: bool
    ) -> Data:
        contents, metric = self._follower.contents, Metric(statistic, lower)
        return changes.between(contents, (a[0], a[1]), (b[0], b[1]), metric, Selection())

    def dip(self, trial: str, statistic: str, lower: bool) -> Data:
        return changes.at_dip(self._follower.contents, trial, Metric(statistic, lower), Selection())

    def episode(self, key: str, patterns: list[str]) -> Data:
        return self._open(key, patterns).description

    def series(self, key: str, patterns: list[str], name: str) -> Data:
        return self._open(key, patterns).series(name)

    def parting(self, key: str, other: str) -> tuple[int, str] | None:
        contents = self._follower.contents
        found = parting(*(contents.load(contents.entry(each)) for each in (key, other)))
        return None if found is None else (found.step, found.field)

    def frame(self, key: str, name: str, step: int) -> Data:
        """One picture, recorded or replayed. While a replay plays, the page has to ask again."""
        entry = self._follower.contents.entry(key)
        if name == replays.NAME:
            replay = self._replays.of(key, entry)
            if not replay.wait(_SECONDS_FOR_A_REPLAY):
                return {"pending": True}
            caption, png = replays.CAPTION, replay.frame(step)
        else:
            recorded = self._recorded(entry, name)
            caption, png = recorded.caption, recorded.frame(step)
        return {"caption": caption, "png": png and encoded(png)}

    def _open(self, key: str, patterns: list[str]) -> OpenEpisode:
        entry = self._follower.contents.entry(key)
        return self._opened(entry, Selection(tuple(patterns) or None))
