"""Works out beforehand what the page would ask a server, as far as one file has room."""

from rllib_tools.analysis.query.metrics import RETURN, Metric, MetricReader, read_metrics
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.tables import curves
from rllib_tools.analysis.tables.step_table import Flattener
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.errors import StorageError
from rllib_tools.episodes.naming import Selection
from rllib_tools.output.user_files import open_output
from rllib_tools.support.checks import listing
from rllib_tools.support.paths import Readable
from rllib_tools.support.progress import ProgressLine, Track
from rllib_tools.viewer import changes, held, overview
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import build_page
from rllib_tools.viewer.scanner import CachingScanner

MAX_STATISTICS = 100
# Over all statistics, to keep the file small.
_MAX_POINTS = 5000


def write_report(
    path: Readable, pick: Query, flatten: Flattener, output: str, track: Track | None = None
) -> tuple[int, list[str]]:
    """Writes the page with its data. Returns the file's size, and notes on what it leaves out."""
    scanner = CachingScanner(path)
    track = track or ProgressLine()
    selection = flatten.selection
    if not scanner.found.files:
        Episodes(path, incidents=pick.incidents)  # raises, and names the fix
    contents = Contents(scanner, pick, track)
    if selection.keys and contents.entries:
        flatten.require(contents.load(contents.entries[0], Parts.of(selection)))
    trials = list(dict.fromkeys(trial for trial, _ in contents.evaluations))
    dips = {name: _dip(contents, name, selection) for name in track(trials, "Explaining dips")}
    statistics = _statistics(contents, selection)
    steps = _hold(contents, dips, selection, track)
    summary = overview.overview(contents)
    summary["notes"] += _notes(contents, steps, selection)
    data = {
        "overview": summary,
        "curves": {text: held.packed(points) for text, points in statistics.items()},
        "rows": held.packed(overview.rows(contents, dict.fromkeys(contents.keys))),
        "dips": dips,
        "episodes": steps.episodes,
        "partings": held.packed(steps.partings()),
        "pictures": steps.pictures,
    }
    page = build_page(data)
    with open_output(output) as file:
        file.write(page)
    return len(page), summary["notes"]


def _dip(contents: Contents, trial: str, selection: Selection) -> Data:
    try:
        return changes.at_dip(contents, trial, selection)
    except StorageError:
        raise
    except ValueError as error:  # a damaged episode
        return {"headlines": [str(error)]}


def _statistics(contents: Contents, selection: Selection) -> dict[str, list[Data]]:
    if not contents.entries:
        return {RETURN.text: []}
    episodes, entries = contents.episodes, contents.entries
    count = min(MAX_STATISTICS, max(2, _MAX_POINTS // len(contents.evaluations)))
    texts = curves.suggestions(episodes, entries, selection)[:count]
    readers = {text: MetricReader(Metric(text)) for text in texts}
    read_metrics(list(readers.values()), entries, episodes.loader)
    return {
        text: overview.curve(
            contents, readers[text].scores(entries, episodes.stored, episodes.loader)
        )
        for text in episodes.track(texts, "Summing up statistics")
    }


def _hold(contents: Contents, dips: Data, selection: Selection, track: Track) -> held.Held:
    keys = []
    for dip in dips.values():
        for link in (*dip.get("changes", ()), *dip.get("pairs", ())[:1]):
            keys += [link["episode"], link["partner"]]
    shown = [contents.entry(key) for key in keys if key]
    opening = contents.entry(overview.first_key(contents) or "")
    # The dips of many trials must leave room for the evaluations.
    ordered = held.in_order(contents, [opening, *shown[: held.MAX_EPISODES // 2]])
    steps = held.Held(contents, selection)
    for entry in track(ordered[: held.MAX_EPISODES], "Adding steps"):
        if steps.is_full:
            break
        try:
            steps.add(entry)
        except StorageError:
            raise
        except ValueError as error:
            contents.scanner.warn(str(error))
    return steps


def _notes(contents: Contents, steps: held.Held, selection: Selection) -> list[str]:
    notes = list(steps.complaints.values())
    if len(steps.episodes) < len(contents.keys):
        notes.append(
            f"This file has the steps of {len(steps.episodes):,} of the {len(contents.keys):,} "
            f"episodes. It takes them in this order: {held.ORDER}. `rllib-tools view` has all."
        )
    if steps.num_partial:
        notes.append(f"{steps.num_partial:,} episodes have only some of their series in this file.")
    for option, patterns in (("--keys", selection.keys), ("--exclude", selection.exclude)):
        if patterns:
            notes.append(f"This file's series were picked with {option} {listing(patterns)}.")
    return notes
