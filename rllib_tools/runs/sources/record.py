"""Our own record of a run: run.json and results.jsonl. docs/reference/run.md is the format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from rllib_tools.episodes.naming import printable
from rllib_tools.output.folder import Folder
from rllib_tools.runs import figures
from rllib_tools.runs.iterations import Iterations
from rllib_tools.runs.settings import (
    History,
    Measurement,
    Settings,
    is_hash,
    parameters_of,
)
from rllib_tools.runs.sources.reading import damage_remarks, json_lines, read_object

FORMAT = 1
# The last key of a line. A reader that wants only the figures stops there.
_RESULT_MARK = ',"result":{'


def encode_line(row: dict[str, Any], result: dict[str, float]) -> bytes:
    """One line of results.jsonl."""
    line = {**storable(row), "result": storable(result)}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def storable(values: dict[str, Any]) -> dict[str, Any]:
    """Makes text of what strict JSON cannot hold: NaN, infinity and huge integers."""

    def strict(value: Any) -> Any:
        is_odd = isinstance(value, float) and not math.isfinite(value)
        if is_odd or (isinstance(value, int) and abs(value) >= 2**63):
            return repr(value)
        if isinstance(value, dict | list):
            return storable(value) if isinstance(value, dict) else list(map(strict, value))
        return printable(value) if isinstance(value, str) else value

    return {printable(name): strict(value) for name, value in values.items()}


@dataclass(frozen=True, eq=False)
class Record:
    """The files that one `Algorithm` object wrote. A restored Tune trial has several.

    Attributes:
        header: The contents of its run.json.
        files: Its results.jsonl, or the parts of that on an object store.
    """

    folder: Folder
    header: dict[str, Any]
    files: list[str]

    @classmethod
    def open(cls, folder: Folder, name: str, files: list[str]) -> "Record | None":
        """Reads run.json. None if that is another program's file of the same name."""
        header = read_object(folder, name, [])
        is_ours = isinstance(header.get("run_id"), str) and isinstance(header.get("settings"), dict)
        if not is_ours or not isinstance(header.get("format"), int | float):
            return None
        if header["format"] > FORMAT:
            raise ValueError(
                f"{folder / name} has format {header['format']}, and this version reads up to "
                f"format {FORMAT}. Upgrade rllib_tools."
            )
        return cls(folder, header, files)

    @property
    def settings(self) -> Settings:
        parameters = _with_floats(parameters_of(self.header["settings"]))
        if is_hash(parameters.get("env")):
            parameters["env"] = self.header.get("env_id")
        return Settings(parameters, self.header.get("connectors"), self.header.get("callbacks"))

    def read(self) -> History:
        keys: dict[str, str] = {}
        changed: dict[str, Any] = {}
        errors: list[str] = []
        measurements: list[Measurement] = []
        remarks: list[str] = []

        def rows() -> Iterator[dict[str, Any]]:
            for row in self._lines(keys, remarks):
                changed.update(row.pop("settings", ()))
                if row.get("iterations_since_restore") == 1:
                    measurements.clear()
                for each in row.pop("audit", ()):
                    measurements.append({**_with_floats(each), "iteration": int(row["iteration"])})
                errors[:] = [str(row["error"])] if "error" in row else []
                if not errors:
                    yield row

        iterations = Iterations.of(rows(), keys)
        iterations.columns["episodes/num_averaged"] = iterations["episodes/count"]
        settings = self.settings | Settings(_with_floats(parameters_of(changed)))
        return History(iterations, settings, errors[0] if errors else None, remarks, measurements)

    def _lines(self, keys: dict[str, str], remarks: list[str]) -> Iterator[dict[str, Any]]:
        seen = set()
        for name in self.files:
            damaged = []
            for number, line in json_lines(self.folder, name):
                try:
                    head, mark, _ = line.partition(_RESULT_MARK)
                    is_whole = mark and line.endswith("}}\n") and '"iteration"' in head[:12]
                    row = orjson.loads(f"{head}}}" if is_whole else line)
                    row.pop("result", None)
                    if (names := tuple(row)) not in seen:
                        int(row["iteration"])
                        keys.update(figures.names_for(tuple(orjson.loads(line).get("result", ()))))
                        seen.add(names)
                except (ValueError, TypeError, KeyError, AttributeError):
                    damaged += [number] * line.endswith("\n")  # the last may be being written
                else:
                    yield row
            remarks += damage_remarks(self.folder / name, damaged)


def _with_floats(stored: Any) -> Any:
    """Reverses `storable` for a value such as `vf_clip_param=inf`."""
    if isinstance(stored, dict):
        return {name: _with_floats(value) for name, value in stored.items()}
    if isinstance(stored, list):
        return list(map(_with_floats, stored))
    return float(stored) if stored in ("inf", "-inf", "nan") else stored
