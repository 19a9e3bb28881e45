"""Reads what training reported at each iteration, where a run kept its results."""

import codecs
import contextlib
import json
import math
import re
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from rllib_tools.episodes.reading import streams
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder
from rllib_tools.support.log import logger

# For each iteration, the numbers of its result by their slash path.
Results = dict[int, dict[str, float]]

TUNES_FILE = "result.json"
TRAINING_RETURN = "env_runners/episode_return_mean"

_ITERATION = "training_iteration"
_ITERATION_IN_JSON = re.compile(rb'"training_iteration": ?(\d+)')
_EVENT_FILE = re.compile(r"events\.out\.tfevents\.\d+\.rllib_tools\.(run-[0-9a-f]+)[^/]*$")
# No result is this long, so such a length is damage.
_MAX_EVENT_BYTES = 2**28


class Row(NamedTuple):
    """One result. RLlib writes NaN where it has no data, and those are among the numbers.

    Attributes:
        whole: The result itself, if it is from Tune's file.
    """

    iteration: int
    numbers: dict[str, float]
    whole: dict[str, Any] | None = None


def read_results(entry: Entry, paths: Sequence[str], iterations: Collection[int] = ()) -> Results:
    """The results of an entry's run, from the file of `LogResults` or else from Tune's.

    They come in order, and without the iterations that a restore went back over.

    Args:
        paths: The numbers to read. A `*` stands for one key, as in "learners/*/entropy".
        iterations: If any are given, the others may be left out.
    """
    if entry.label is not None or not entry.file.run_folder:
        return {}
    folder = Folder(entry.file.filesystem, entry.file.run_folder)
    try:
        logged = _by_iteration(logged_rows(folder, entry.run_id, paths))
        return logged or _by_iteration(tunes_rows(folder, paths, iterations))
    except OSError as error:  # the episodes are worth showing without them
        logger.warning("The results of training in %s cannot be read: %s", folder, error)
        return {}


def _by_iteration(rows: Iterable[Row]) -> Results:
    results: Results = {}
    for iteration, numbers, _ in rows:
        while results and next(reversed(results)) >= iteration:
            results.popitem()
        results[iteration] = {path: each for path, each in numbers.items() if not math.isnan(each)}
    return results


def run_id_of(event_file: str) -> str | None:
    """The run whose `LogResults` wrote the file of this name, if one did."""
    found = _EVENT_FILE.search(event_file)
    return found and found[1]


def logged_rows(run_folder: Folder, run_id: str | None, paths: Sequence[str]) -> Iterator[Row]:
    """Yields the results that `LogResults` wrote, in the order of writing.

    It finds the tags in the bytes, since tensorboardX's messages would import torch. In an event,
    a scalar is its tag's length, the tag, and a float32, each after a marker.
    """
    tags = "|".join(re.escape(path).replace(r"\*", r"[^/\x15]+") for path in (*paths, _ITERATION))
    scalar = re.compile(rb"\n(.)(%b)\x15(.{4})" % tags.encode(), re.DOTALL)
    folder, names = run_folder / "results", []
    with contextlib.suppress(NotADirectoryError):
        names = [name for name in folder.files() if f".rllib_tools.{run_id}" in name]
    for name in names:
        with streams.open_text(folder.filesystem, (folder / name).path) as stream:
            for event in _events(stream):
                values = {
                    tag.decode(errors="replace"): struct.unpack("<f", number)[0]
                    for length, tag, number in scalar.findall(event)
                    if length[0] == len(tag)
                }
                if _ITERATION in values:
                    yield Row(int(values.pop(_ITERATION)), values)


def _events(stream: IO[bytes]) -> Iterator[bytes]:
    """Yields each whole record: it has a length and a checksum before it, and a checksum after."""
    while True:
        size = int.from_bytes(stream.read(12)[:8], "little")
        if size > _MAX_EVENT_BYTES:
            return
        record = stream.read(size + 4)
        if len(record) < size + 4:
            return
        yield record[:size]


def tunes_rows(
    folder: Folder,
    paths: Sequence[str],
    iterations: Collection[int] = (),
    complain: Callable[[int], None] = lambda line: None,
) -> Iterator[Row]:
    """Yields the results in a trial's result.json, in the order of writing.

    Args:
        iterations: If any are given, the others may be left out.
        complain: Gets the number of each line that holds no result. A torn last line, which a
            run that is still training may have, is passed over.
    """
    if not folder.exists(TUNES_FILE):
        return
    split = [path.split("/") for path in paths]
    with streams.open_text(folder.filesystem, (folder / TUNES_FILE).path) as stream:
        for number, text in _objects(stream):
            # A result holds the whole config, so it is parsed only if it is wanted.
            if iterations and not any(
                int(each) in iterations for each in _ITERATION_IN_JSON.findall(text)
            ):
                continue
            try:
                result = json.loads(text.decode(errors="replace"))
                iteration = int(result[_ITERATION])
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
                if text.endswith(b"\n"):
                    complain(number)
                continue
            numbers = [each for keys in split for each in _numbers_at(result, keys)]
            yield Row(iteration, {"/".join(keys): value for keys, value in numbers}, result)


def _objects(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields each line with its number, or all lines of an object that an editor has indented."""
    held: list[bytes] = []
    for number, whole in enumerate(lines, 1):
        line = whole.removeprefix(codecs.BOM_UTF8)
        if line.rstrip() == b"{" or (held and not line.startswith(b"{")):
            held.append(line)
            if line.startswith(b"}"):
                yield number, b"".join(held)
                held = []
        elif line.strip():
            yield number, line


def _numbers_at(value: Any, keys: list[str]) -> Iterator[tuple[list[str], float]]:
    if not keys:
        if value is None:  # Tune writes some NaN so
            yield [], math.nan
        elif isinstance(value, int | float):
            yield [], float(value)
    elif isinstance(value, dict):
        for key in value if keys[0] == "*" else value.keys() & keys[:1]:
            for inner, number in _numbers_at(value[key], keys[1:]):
                yield [key, *inner], number
