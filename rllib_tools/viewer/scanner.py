"""Goes through the files of a run that may still be growing."""

import os

import pyarrow.fs

from rllib_tools.episodes.reading.catalog import Scanner
from rllib_tools.episodes.reading.files import EpisodeFile, Found, find_files
from rllib_tools.support.paths import Readable, locate


class CachingScanner(Scanner):
    """Lists files only at `refresh`, reads each version of a file once, and keeps the warnings.

    If `confined`, it leaves out the files that a symbolic link takes outside the path.
    """

    def __init__(self, path: Readable, *, confined: bool = False) -> None:
        super().__init__()
        self.path = path
        self.found = Found([], False, {})
        self.warnings: dict[str, None] = {}
        self._confined = confined
        self.refresh()

    def refresh(self) -> None:
        """Lists the files again. One that has not changed stays the same object."""
        listed = find_files(self.path)
        known = {(file.path, file.version): file for file in self.found.files}
        files = [known.get((file.path, file.version), file) for file in listed.files]
        inside = [file for file in files if file in self._scans or self._is_allowed(file)]
        if inside != self.found.files:
            self.warnings = {}
        count = len(files) - len(inside)
        if count:
            self.warn(f"{count} files are left out, since links to them lead outside the path.")
        self.found = listed._replace(files=inside)
        self._scans = {file: self._scans[file] for file in inside if file in self._scans}

    def find(self, path: Readable) -> Found:
        return self.found

    def anew(self) -> "CachingScanner":
        return CachingScanner(self.path, confined=self._confined)

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def _is_allowed(self, file: EpisodeFile) -> bool:
        if not self._confined or not isinstance(file.filesystem, pyarrow.fs.LocalFileSystem):
            return True
        root = os.path.realpath(locate(self.path)[1])
        return os.path.commonpath([root, os.path.realpath(file.path)]) == root
