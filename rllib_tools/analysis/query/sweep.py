"""The hyperparameters of the runs under a path, and those in which they differ."""

import contextlib
import functools
import json
import math
import posixpath
import re
from collections.abc import Iterable

import pyarrow.fs

from rllib_tools.analysis import text
from rllib_tools.episodes.parameters import Parameters, parameters_file, parameters_of
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.output.folder import Folder

_TUNES_FILE = "params.json"
_SEED = re.compile(r"(^|[/_])seed$")


class Sweep:
    """Reads what an evaluation had from the run's own file, or else from Tune's."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._places = dict.fromkeys((entry.file, entry.params_digest) for entry in entries)

    def all_of(self, entry: Entry) -> Parameters:
        """Empty if they are not known."""
        return self._lookup(entry.file, entry.params_digest)

    def differing_of(self, entry: Entry) -> Parameters:
        own = self.all_of(entry)
        return {name: own.get(name) for name in self.differing}

    def shown_of(self, entry: Entry) -> Parameters:
        """Without the underscores that RLlib's config puts before some names."""
        return {name.lstrip("_"): value for name, value in self.differing_of(entry).items()}

    def setting_of(self, entry: Entry) -> Parameters | None:
        """What tells a run from others apart from its seed, or None if that is not known."""
        if not self.all_of(entry):
            return None
        return {
            name: value for name, value in self.shown_of(entry).items() if not _SEED.search(name)
        }

    def has(self, entry: Entry, assignments: str) -> bool:
        """Whether its run had these values, such as `lr=0.001,gamma=0.9`."""
        own = self.all_of(entry)
        for assignment in re.split(r",\s*(?=[\w/]+=)", assignments):
            name, _, wanted = (part.strip() for part in assignment.partition("="))
            fitting = [key for key in own if f"/{key.lstrip('_')}".endswith(f"/{name.lstrip('_')}")]
            swept = [key for key in fitting if key in self.differing] or fitting
            if not swept or not _is_value(own[min(swept, key=len)], wanted):
                return False
        return True

    @functools.cached_property
    def differing(self) -> list[str]:
        found: dict[str, None] = {}
        for every in (self._ours.values(), self._tunes.values()):
            names = dict.fromkeys(name for own in every for name in own)
            found |= {n: None for n in names if len({repr(own.get(n)) for own in every}) > 1}
        return list(found)

    def _lookup(self, file: EpisodeFile, digest: str | None) -> Parameters:
        return self._ours.get(digest) or self._tunes.get(file.run_folder, {})

    @functools.cached_property
    def _ours(self) -> dict[str | None, Parameters]:
        found: dict[str | None, Parameters] = {}
        for file, digest in self._places:
            name = parameters_file(digest) if digest not in found and file.run_folder else None
            if name and (own := _read(Folder(file.filesystem, file.run_folder), name)):
                found[digest] = own
        return found

    @functools.cached_property
    def _tunes(self) -> dict[str, Parameters]:
        """By trial folder. The siblings say what was swept, also when one trial is being read."""
        found: dict[str, Parameters] = {}
        for trial, filesystem in {f.run_folder: f.filesystem for f, _ in self._places}.items():
            if trial and trial not in found and _read(Folder(filesystem, trial), _TUNES_FILE):
                selector = pyarrow.fs.FileSelector(posixpath.dirname(trial))
                for info in filesystem.get_file_info(selector):
                    if own := _read(Folder(filesystem, info.path), _TUNES_FILE):
                        found[info.path] = own
        return found


def describe_setting(parameters: Parameters) -> str:
    """In the form that `--trial` takes."""
    return ",".join(f"{name}={describe_value(value)}" for name, value in parameters.items())


def describe_value(value: object) -> str:
    return "None" if value is None else text.cell(value)


def _read(folder: Folder, name: str) -> Parameters:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError, AttributeError):
        return parameters_of(json.loads(folder.read(name)))
    return {}


def _is_value(value: object, wanted: str) -> bool:
    if type(value) in (int, float):
        with contextlib.suppress(ValueError):
            if math.isclose(value, float(wanted), rel_tol=1e-12):  # type: ignore[arg-type]
                return True
    return describe_value(value).replace(" ", "").lower() == wanted.replace(" ", "").lower()
