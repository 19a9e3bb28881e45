"""The hyperparameters in which the trials of an experiment differ."""

import contextlib
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow.fs

from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.output.folder import Folder


def swept(files: Iterable[EpisodeFile]) -> dict[EpisodeFile, dict[str, Any]]:
    """For each file in a Tune trial's folder, that trial's values, from Tune's params.json."""
    trials = {file: file.run_folder for file in files}
    params: dict[str, dict[str, Any]] = {}
    experiments = set()
    for file, trial in trials.items():
        experiment = posixpath.dirname(trial)
        if (
            trial
            and experiment not in experiments
            and Folder(file.filesystem, trial).exists("params.json")
        ):
            # The siblings say what was swept, also when only one trial is being read.
            experiments.add(experiment)
            for info in file.filesystem.get_file_info(pyarrow.fs.FileSelector(experiment)):
                with contextlib.suppress(
                    FileNotFoundError, NotADirectoryError, ValueError, AttributeError
                ):
                    raw = Folder(file.filesystem, info.path).read("params.json")
                    params[info.path] = dict(_leaves(json.loads(raw), "config"))
    names = dict.fromkeys(name for own in params.values() for name in own)
    differing = [
        name for name in names if len({repr(own.get(name)) for own in params.values()}) > 1
    ]
    return {
        file: {name: params.get(trial, {}).get(name) for name in differing}
        for file, trial in trials.items()
    }


def _leaves(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}/{key}")
        elif isinstance(value, str | list):
            # An object's address differs between trials that were given the same object.
            yield f"{prefix}/{key}", re.sub(r" at 0x[0-9a-f]+", "", str(value))
        else:
            yield f"{prefix}/{key}", value
