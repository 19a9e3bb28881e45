"""The files that Tune writes for a trial, on either of RLlib's API stacks."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rllib_tools.output.folder import Folder
from rllib_tools.runs import figures
from rllib_tools.runs.iterations import Iterations, as_number, figures_in
from rllib_tools.runs.settings import History, Parameters, Settings, parameters_of
from rllib_tools.runs.sources.reading import damage_remarks, json_lines, open_text, read_object
from rllib_tools.support.paths import output_dir_in

RESULTS, PROGRESS, PARAMETERS, ERROR = FILES = (
    "result.json",
    "progress.csv",
    "params.json",
    "error.txt",
)
TRIAL_ID = re.compile(r"_([0-9a-f]{5}_\d{5}|[0-9a-f]{8})_\d+_")

_SECTIONS = {key.partition("/")[0] for keys in figures.KEYS.values() for key in keys}
_RAISED = re.compile(r"^[\w.]*(?:Error|Exception): .+", re.MULTILINE)
_FAILED_AT = re.compile(r"occurred at (\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d)")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_ELSEWHERE = "What was recorded is in the run's output_dir. Check that for the rest."


def trial_id(folder_name: str) -> str:
    """Tune's id of a trial. RLlib drops it, so it is read from the name of the trial's folder."""
    found = TRIAL_ID.search(folder_name)
    return found[1] if found else folder_name


@dataclass(frozen=True, eq=False)
class Trial:
    """A trial's folder, and the size of each of Tune's files in it."""

    folder: Folder
    sizes: dict[str, int]

    @classmethod
    def at(cls, folder: Folder) -> "Trial":
        """The trial in a folder that has not been listed."""
        found = folder.filesystem.get_file_info([(folder / name).path for name in FILES])
        return cls(folder, {each.base_name: each.size for each in found if each.is_file})

    def parameters(self, remarks: list[str]) -> Parameters:
        """The values in params.json. It may hold only some, and they are those of the start."""
        return parameters_of(read_object(self.folder, PARAMETERS, remarks))

    def siblings(self) -> list["Trial"]:
        """All trials of its experiment, which say what was swept also if only one is read."""
        return [Trial(self.folder.parent / name, {}) for name in self.folder.parent.subfolders()]

    def read(self, *, with_results: bool, is_recorded: bool = False) -> History:
        """Reads its settings, its error, and if they are wanted its results."""
        keys: dict[str, str] = {}
        remarks: list[str] = []
        latest: dict[str, Any] = {}
        parameters = self.parameters(remarks)
        rows = self.rows(keys, remarks, latest) if with_results or ERROR in self.sizes else ()
        iterations = Iterations.of(rows, keys)
        if isinstance(latest.get("config"), dict):
            parameters |= parameters_of(latest["config"])
            if not is_recorded and output_dir_in(latest["config"]):
                remarks.append(_ELSEWHERE)
        error, failed_at = self._error()
        if error and failed_at and str(latest.get("date", "")) > failed_at:
            remarks.append(f"{self.folder} went on after this error: {error}")
            error = None
        return History(iterations, Settings(parameters), error, remarks)

    def rows(
        self, keys: dict[str, str], remarks: list[str], latest: dict[str, Any]
    ) -> Iterator[dict[str, float]]:
        """Yields each result's figures. `latest` gets the last result's config and date."""
        name = RESULTS if self.sizes.get(RESULTS) else PROGRESS
        if not self.sizes.get(name):
            return
        damaged = []
        for number, result in self._json() if name == RESULTS else self._csv():
            try:
                row = figures_in(dict(_flat(result)), keys)
                row = {name: as_number(value) for name, value in row.items()}
                int(row["iteration"])
            except (ValueError, KeyError, OverflowError):
                damaged.append(number)
                continue
            if not row.get("time", 0) < latest.get("time", 0):
                latest.update(time=row.get("time", 0), date=result.get("date", ""))
                latest["config"] = result.get("config")
            yield row
        remarks += damage_remarks(self.folder / name, damaged)

    def _json(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in json_lines(self.folder, RESULTS):
            try:
                result = json.loads(line)
            except (ValueError, RecursionError):
                if not line.endswith("\n"):  # it is being written
                    return
                result = None
            yield number, result if isinstance(result, dict) else {}

    def _csv(self) -> Iterator[tuple[int, dict[str, Any]]]:
        csv.field_size_limit(2**31 - 1)  # the old API stack lists each episode's return in a cell
        with open_text(self.folder, PROGRESS) as file:
            reader = csv.DictReader(file)
            for row in reader:
                if None not in row and None not in row.values():  # else it is being written
                    yield reader.line_num, row

    def _error(self) -> tuple[str | None, str | None]:
        """The last exception in error.txt, and when Tune says that it was raised."""
        if ERROR not in self.sizes:
            return None, None
        with open_text(self.folder, ERROR) as file:
            text = _COLOURS.sub("", file.read()).strip()
        times = _FAILED_AT.findall(text)
        lines = _RAISED.findall(text) or [text.rpartition("\n")[2]]
        return lines[-1][:200] or None, times[-1] if times else None


def _flat(result: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in result.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif prefix or key in _SECTIONS:
            yield from _flat(value, f"{prefix}{key}/")
