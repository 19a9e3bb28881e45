"""The hyperparameters of the runs under a path, and those in which they differ."""

import contextlib
import functools
import json
import math
import posixpath
import re
from collections.abc import Iterable, Sequence

import pyarrow.fs

from rllib_tools.analysis import text
from rllib_tools.episodes.parameters import Parameters, parameters_file, parameters_of
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.reading.files import EpisodeFile
from rllib_tools.output.folder import Folder

_TUNES_FILE = "params.json"
_SEED = re.compile(r"(^|[/_])seed$")
# What `without_secrets` has stored in place of a text.
_HASH = re.compile(r"#[0-9a-f]{6}")


class Sweep:
    """The hyperparameters of each evaluation, from its run's own file or else from Tune's."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._places = {(entry.file, entry.params_digest): entry.env_id for entry in entries}

    def all_of(self, entry: Entry) -> Parameters:
        """All hyperparameters of an entry's evaluation. Empty if they are not known."""
        return self._lookup(entry.file, entry.params_digest)

    def differing_of(self, entry: Entry) -> Parameters:
        """An entry's values of the hyperparameters in which the runs differ."""
        own = self.all_of(entry)
        return {name: own.get(name) for name in self.differing}

    def shown_of(self, entry: Entry) -> Parameters:
        """Like `differing_of`, without the underscore that RLlib puts before some names."""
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
        """The names of the hyperparameters in which the runs differ."""
        found: dict[str, None] = {}
        for every in (self._ours.values(), self._tunes.values()):
            names = dict.fromkeys(name for own in every for name in own)
            for name in names:
                if len({repr(own.get(name)) for own in every}) > 1:
                    found[name] = None
        return list(found)

    def _lookup(self, file: EpisodeFile, digest: str | None) -> Parameters:
        return self._ours.get(digest) or self._tunes.get(file.run_folder, {})

    @functools.cached_property
    def _ours(self) -> dict[str | None, Parameters]:
        found: dict[str | None, Parameters] = {}
        for (file, digest), env_id in self._places.items():
            name = parameters_file(digest)
            if name is None or digest in found or not file.run_folder:
                continue
            own = _read(Folder(file.filesystem, file.run_folder), name)
            if own:
                found[digest] = _with_env_name(own, env_id)
        return found

    @functools.cached_property
    def _tunes(self) -> dict[str, Parameters]:
        """By trial folder. The siblings say what was swept, also when one trial is being read."""
        found: dict[str, Parameters] = {}
        trials = {file.run_folder: file.filesystem for file, _ in self._places}
        for trial, filesystem in trials.items():
            if trial and trial not in found and _read(Folder(filesystem, trial), _TUNES_FILE):
                selector = pyarrow.fs.FileSelector(posixpath.dirname(trial))
                for info in filesystem.get_file_info(selector):
                    own = _read(Folder(filesystem, info.path), _TUNES_FILE)
                    if own:
                        found[info.path] = own
        return found


def is_hash(value: object) -> bool:
    """Whether a parameter was stored as a hash, since it might have been a secret."""
    return isinstance(value, str) and _HASH.fullmatch(value) is not None


def readable_names(runs: Sequence[Parameters]) -> list[str]:
    """The parameters that are worth a column: some run has a value that is not a hash."""
    names = (
        name for own in runs for name, value in own.items() if not (value is None or is_hash(value))
    )
    readable = set(names)
    return [name for name in runs[0] if name in readable]


def _with_env_name(parameters: Parameters, env_id: str | None) -> Parameters:
    """Puts the env's name, which each record holds in plain text, in place of its hash."""
    key = "evaluation_config/env" if "evaluation_config/env" in parameters else "env"
    if env_id is None or not is_hash(parameters.get(key)):
        return parameters
    return {**parameters, key: env_id}


def describe_setting(parameters: Parameters) -> str:
    """Spells hyperparameters in the form that `--trial` takes."""
    return ",".join(f"{name}={describe_value(value)}" for name, value in parameters.items())


def describe_value(value: object) -> str:
    """Spells one hyperparameter's value."""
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
