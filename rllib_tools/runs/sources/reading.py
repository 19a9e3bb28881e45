"""Reads the JSON files of a run, however they were saved."""

import contextlib
import io
import json
from collections.abc import Iterator
from typing import Any

from rllib_tools.episodes.reading import streams
from rllib_tools.episodes.reading.lines import json_objects
from rllib_tools.output.folder import Folder
from rllib_tools.support.arguments import listing


@contextlib.contextmanager
def open_text(folder: Folder, name: str) -> Iterator[io.TextIOWrapper]:
    """Opens a file as text, with any kind of line end."""
    with streams.open_utf8(folder.filesystem, (folder / name).path) as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig", errors="replace")


def json_lines(folder: Folder, name: str) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, or else each object of an array or of indented JSON."""
    with open_text(folder, name) as file:
        for number, line in enumerate(file, 1):
            line = line.lstrip("\ufeff \t")
            if line.rstrip() == "{" or (number == 1 and line.startswith("[")):
                text = line + file.read()
                for below, start, end in json_objects(text):
                    yield number + below, f"{text[start:end].rstrip()}\n"
            elif line.strip():
                yield number, line


def read_object(folder: Folder, name: str, remarks: list[str]) -> dict[str, Any]:
    """The object in a JSON file. It is empty if there is no file, or with a remark no object."""
    try:
        found = json.loads(folder.read(name))
        if not isinstance(found, dict):
            raise ValueError("it is no JSON object")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError) as error:
        remarks.append(f"{folder / name} holds no config, and is passed over: {error}.")
        return {}
    return found


def damage_remarks(file: Folder, lines: list[int]) -> list[str]:
    return [f"{file} holds no result in line {listing(lines, 5)}."] if lines else []
