"""The episodes whose steps a report holds. A series is there whole, or not at all."""

import gzip
import itertools
import random
from collections.abc import Iterable

import orjson

from rllib_tools.analysis.difference import Course
from rllib_tools.analysis.query.picking import score
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.episode import OpenEpisode, Recorded
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import encoded

MAX_EPISODES = 500
# As JSON, which the file holds compressed to half or less.
SERIES_BYTES = 24_000_000
PICTURE_BYTES = 4_000_000
# However many evaluations there are, an episode may take this share of the room.
_LEAST_SHARE = 1 / 100
_NUM_LATEST_INCIDENTS = 20
ORDER = (
    "those that show the findings and each trial's largest dip, the latest incidents, each "
    "evaluation's worst, the other incidents, and then each evaluation's first, its best and the "
    "others"
)


def packed(data: object) -> str:
    """Compresses data into a text, which the page unpacks when it is looked at."""
    return encoded(gzip.compress(orjson.dumps(data), 6, mtime=0))


def in_order(contents: Contents, first: Iterable[Entry]) -> list[Entry]:
    """All episodes, in the order in which a report takes them."""
    groups = list(contents.evaluations.values())
    # Shuffled, so that a round that does not fit is spread over all trials and iterations.
    random.Random(0).shuffle(groups)
    worst = [min(own, key=score) for own in groups]
    first_best_and_rest = [[own[0], max(own, key=score), *own] for own in groups]
    rounds = itertools.zip_longest(*first_best_and_rest)
    incidents = sorted(contents.incidents, key=lambda entry: entry.written_at or "")[::-1]
    every = itertools.chain(first, incidents[:_NUM_LATEST_INCIDENTS], worst, incidents, *rounds)
    return [entry for entry in dict.fromkeys(every) if entry is not None]


class Held:
    """The series and pictures that a report embeds. A lone episode has room for any series."""

    def __init__(self, contents: Contents, selection: Selection) -> None:
        self._contents, self._selection = contents, selection
        self.episodes: dict[str, str] = {}
        self.pictures: dict[str, dict[str, Data]] = {}
        self.num_partial = 0
        self.complaints: dict[str, str] = {}
        self._courses: list[Course] = []
        self._is_of_one = len(contents.entries or contents.incidents) == 1
        self._share = SERIES_BYTES * max(_LEAST_SHARE, 1 / (len(contents.evaluations) or 1))
        self._room, self._picture_room = SERIES_BYTES, PICTURE_BYTES

    @property
    def is_full(self) -> bool:
        return len(self.episodes) == MAX_EPISODES or self._room < 0

    def add(self, entry: Entry) -> None:
        opened = OpenEpisode(self._contents, entry, self._selection)
        key = self._contents.keys[entry]
        series: dict[str, orjson.Fragment] = {}
        size = 0
        for name in sorted(opened.names, key=lambda name: not name.startswith("reward/")):
            text = orjson.dumps(opened.series(name))
            if size + len(text) > self._share and (series or not self._is_of_one):
                break
            series[name], size = orjson.Fragment(text), size + len(text)
        self._room -= size
        if not self.episodes:
            self.complaints = opened.complaints
        if len(series) < len(opened.names):
            self.num_partial += 1
        self._courses.append(Course(self._contents.load(entry)))
        self.episodes[key] = packed({**opened.description, "series": series})
        for name in opened.description["pictures"]:
            if self._picture_room > 0:
                self._add_picture(entry, name)

    def partings(self) -> Data:
        courses = self._courses
        table = [[own.parting(other) for other in courses[:i]] for i, own in enumerate(courses)]
        return {"keys": list(self.episodes), "table": table}

    def _add_picture(self, entry: Entry, name: str) -> None:
        recorded, frames = Recorded(self._contents, entry, name), []
        for step in range(entry.length + 1):
            png = recorded.frame(step)
            frames.append(png and encoded(png))
            self._picture_room -= len(frames[-1] or "")
            if self._picture_room < 0:
                return
        own = self.pictures.setdefault(self._contents.keys[entry], {})
        own[name] = {"caption": recorded.caption, "frames": frames}
