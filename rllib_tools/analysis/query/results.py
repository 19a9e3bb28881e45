"""Reads what training reported at each iteration, where a run kept its results."""

import contextlib
import json
import re
import struct
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.folder import Folder
from rllib_tools.support.log import logger

# For each iteration, the numbers of its result by their slash path.
Results = dict[int, dict[str, float]]

TRAINING_RETURN = "env_runners/episode_return_mean"

_ITERATION = "training_iteration"
_ITERATION_IN_JSON = re.compile(rb'"training_iteration": (\d+)')


def read_results(entry: Entry, paths: Sequence[str], iterations: Collection[int] = ()) -> Results:
    """The results of an entry's run, from the file of `LogResults` or else from Tune's.

    Where a restore made the run do an iteration twice, the later result counts.

    Args:
        paths: The numbers to read. A `*` stands for one key, as in "learners/*/entropy".
        iterations: If any are given, the others may be left out.
    """
    if entry.label is not None or not entry.file.run_folder:
        return {}
    folder = Folder(entry.file.filesystem, entry.file.run_folder)
    try:
        logged = _from_events(folder / "results", entry.run_id, paths)
        return logged or _from_tune(folder, paths, iterations)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:  # the episodes are worth showing without them
        logger.warning("The results of training in %s cannot be read: %s", folder, error)
        return {}


def _from_events(folder: Folder, run_id: str | None, paths: Sequence[str]) -> Results:
    """Finds the tags in the bytes, since tensorboardX's messages would import torch.

    In an event, a scalar is its tag's length, the tag, and a float32, each after a marker.
    """
    tags = "|".join(re.escape(path).replace(r"\*", r"[^/\x15]+") for path in (*paths, _ITERATION))
    scalar = re.compile(rb"\n(.)(%b)\x15(.{4})" % tags.encode(), re.DOTALL)
    results: Results = {}
    for name in sorted(folder.files()):
        if f".rllib_tools.{run_id}" not in name:
            continue
        for event in _events(folder.read(name)):
            values = {
                tag.decode(errors="replace"): struct.unpack("<f", number)[0]
                for length, tag, number in scalar.findall(event)
                if length[0] == len(tag)
            }
            if _ITERATION in values:
                results[int(values.pop(_ITERATION))] = values
    return results


def _events(data: bytes) -> Iterator[bytes]:
    """Yields each whole record: it has a length and a checksum before it, and a checksum after."""
    position = 0
    while position + 12 <= len(data):
        (size,) = struct.unpack_from("<Q", data, position)
        start = position + 12
        position = start + size + 4
        if position <= len(data):
            yield data[start : start + size]


def _from_tune(folder: Folder, paths: Sequence[str], iterations: Collection[int]) -> Results:
    results: Results = {}
    for line in folder.read("result.json").splitlines():
        # A result holds the whole config, so it is parsed only if it is wanted.
        if iterations and not any(int(n) in iterations for n in _ITERATION_IN_JSON.findall(line)):
            continue
        # The last line of a run that is still training may be torn.
        with contextlib.suppress(ValueError, KeyError, TypeError):
            result = json.loads(line)
            numbers = [each for path in paths for each in _numbers_at(result, path.split("/"))]
            results[int(result[_ITERATION])] = {"/".join(keys): value for keys, value in numbers}
    return results


def _numbers_at(value: Any, keys: list[str]) -> Iterator[tuple[list[str], float]]:
    if not keys:
        # NaN is RLlib's "no data".
        if isinstance(value, int | float) and value == value:
            yield [], float(value)
    elif isinstance(value, dict):
        for key in value if keys[0] == "*" else keys[:1]:
            for inner, number in _numbers_at(value.get(key), keys[1:]):
                yield [key, *inner], number
