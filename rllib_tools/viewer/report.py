"""Writes a report: the page with the server's answers built in, as far as one file has room."""

import gzip
import itertools
import os
import posixpath
import random
import shlex
from collections.abc import Iterable

import orjson

from rllib_tools.analysis.difference import Course
from rllib_tools.analysis.query.commands import typed_options
from rllib_tools.analysis.query.metrics import Metric, Scores
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.tables import showing
from rllib_tools.analysis.tables.step_table import Flattener
from rllib_tools.analysis.text import episodes_that
from rllib_tools.episodes.codec.record import SUMMARY, WHOLE, Parts
from rllib_tools.episodes.errors import StorageError
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.user_files import open_output
from rllib_tools.support.arguments import listing
from rllib_tools.support.paths import Readable, absolute
from rllib_tools.support.progress import ProgressLine, Track
from rllib_tools.viewer import changes, opening, overview, standings, training
from rllib_tools.viewer.contents import CachingScanner, Contents, Memory
from rllib_tools.viewer.episode import OpenEpisode, Recorded
from rllib_tools.viewer.findings import findings
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import build_page, encoded, exact
from rllib_tools.viewer.table import summaries

MAX_STATISTICS = 100
# Over all statistics, and over all figures of training, to keep the file small.
_MAX_POINTS = 5000
_MAX_VALUES = 200_000
_MAX_TRAINING_POINTS = 200_000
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
    groups = list(contents.evaluations.values())
    # Shuffled, so that a round that does not fit is spread over all trials and iterations.
    random.Random(0).shuffle(groups)
    rank = opening.goodness(contents)
    worst = [min(own, key=rank) for own in groups]
    first_best_and_rest = [[own[0], max(own, key=rank), *own] for own in groups]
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
        self.room, self._picture_room = SERIES_BYTES, PICTURE_BYTES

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
        self.room -= size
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


def write_report(
    path: Readable, pick: Query, flatten: Flattener, output: str, track: Track | None = None
) -> tuple[int, list[str]]:
    """Writes the page with its data. Returns the file's size, and notes on what it leaves out."""
    scanner = CachingScanner(path)
    track = track or ProgressLine()
    selection = flatten.selection
    contents = Contents(scanner, pick, track, Memory())
    if not contents.runs:
        Episodes(path, incidents=pick.incidents)  # raises, and names the fix
    if selection.keys and contents.entries:
        flatten.require(contents.load(contents.entries[0], Parts.of(selection)))
    trials = list(dict.fromkeys(trial for trial, _ in contents.evaluations))
    dips = {name: _dip(contents, name, selection) for name in track(trials, "Explaining dips")}
    statistics = _statistics(contents, selection)
    found = findings(contents)
    steps = _hold(contents, found, dips, selection, track)
    errors = _errors(contents, steps)
    summary = overview.overview(contents)
    summary["notes"] += _notes(contents, steps, selection)
    kept = set(contents.incidents)
    rows = [
        overview.row(contents, entry) | {"first_step": None, "is_kept": entry in kept}
        for entry in contents.keys
    ]
    data = {
        "overview": summary,
        "typed": {
            "path": shlex.quote(_from_anywhere(summary["path"], output)),
            "stem": posixpath.splitext(posixpath.basename(output))[0],
            **typed_options(pick, selection),
        },
        "findings": found,
        "standings": {each.metric.text: _standings(contents, each) for each in statistics},
        "training": _training(contents),
        "rows": packed(rows),
        "summaries": packed(summaries(contents)),
        "errors": packed(errors),
        "dips": dips,
        "episodes": steps.episodes,
        "partings": packed(steps.partings()),
        "pictures": steps.pictures,
    }
    page = build_page(data)
    with open_output(output) as file:
        file.write(page)
    return len(page), list(filter(None, [summary["picked"], *summary["notes"]]))


def _from_anywhere(path: str, output: str) -> str:
    """The path for the report's commands, which are pasted here or in the report's own folder."""
    return absolute(path) if posixpath.dirname(absolute(output)) != os.getcwd() else path


def _dip(contents: Contents, trial: str, selection: Selection) -> Data:
    try:
        return changes.at_dip(contents, trial, contents.metric, selection)
    except StorageError:
        raise
    except ValueError as error:  # a damaged episode
        return {"headlines": [str(error)]}


def _statistics(contents: Contents, selection: Selection) -> list[Scores]:
    """The report's own metric, and others of which more is taken as better."""
    own = contents.metric
    found = [standings.scores_of(contents, own)]
    if not contents.entries:
        return found
    episodes, entries = contents.episodes, contents.entries
    room = min(_MAX_POINTS // len(contents.evaluations), _MAX_VALUES // len(entries))
    count = min(MAX_STATISTICS, max(2, room))
    texts = list(dict.fromkeys([own.text, *standings.suggestions(episodes, entries, selection)]))
    return found + episodes.scores_by(list(map(Metric, texts[1:count])), entries)


def _standings(contents: Contents, scores: Scores) -> str:
    values = [exact(scores.values.get(entry)) for entry in contents.keys]
    lower = scores.metric.lower_is_better
    return packed({**standings.standings(contents, scores), "values": values, "lower": lower})


def _training(contents: Contents) -> dict[str, str | None]:
    """Each figure of training, or None for one for which there is no room."""
    found: dict[str, str | None] = {}
    room = _MAX_TRAINING_POINTS
    for name, by_trial in training.curves(contents, None, ()).items():
        room -= sum(len(curve["values"]) for curve in by_trial.values())
        found[name] = packed(by_trial) if room >= 0 else None
    return found


def _errors(contents: Contents, steps: Held) -> dict[str, str]:
    found = {}
    for entry, key in contents.keys.items():
        if entry.incident and key not in steps.episodes:
            parts = WHOLE if entry.incident == "non_finite" else SUMMARY
            for episode in contents.episodes_of(entry).load([entry], parts=parts):
                found[key] = "\n".join(showing.describe_incident(episode)).strip()
    return found


def _hold(contents: Contents, found: Data, dips: Data, selection: Selection, track: Track) -> Held:
    openings = [opening.opening_key(contents, trial) for trial in contents.runs]
    keys = [
        opening.first_key(contents),
        *openings[:1],
        *(key for finding in found["findings"] for key in (finding["episode"], *finding["over"])),
    ]
    for dip in dips.values():
        for link in (*dip.get("changes", ()), *dip.get("pairs", ())[:1]):
            keys += [link["episode"], link["partner"]]
    shown = [contents.entry(key) for key in (*keys, *openings) if key]
    # The dips of many trials must leave room for the evaluations.
    ordered = in_order(contents, shown[: MAX_EPISODES // 2])
    steps = Held(contents, selection)
    for entry in track(ordered[:MAX_EPISODES], "Adding steps"):
        if steps.room < 0:
            break
        try:
            steps.add(entry)
        except StorageError:
            raise
        except ValueError as error:
            contents.scanner.warn(str(error))
    return steps


def _notes(contents: Contents, steps: Held, selection: Selection) -> list[str]:
    notes = list(steps.complaints.values())
    if len(steps.episodes) < len(contents.keys):
        notes.append(
            f"This file has the steps of {len(steps.episodes):,} of the {len(contents.keys):,} "
            f"episodes. It takes them in this order: {ORDER}. `rllib-tools view` has all."
        )
    if steps.num_partial:
        have = episodes_that(steps.num_partial, "has only some of its", "have only some of their")
        notes.append(f"{have} series in this file.")
    for option, patterns in (("--keys", selection.keys), ("--exclude", selection.exclude)):
        if patterns:
            notes.append(f"This file's series were picked with {option} {listing(patterns)}.")
    return notes
