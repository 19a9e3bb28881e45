"""A folder of traces, one TensorBoard run each, that stays short however long training goes on."""

import posixpath

from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.trace import Trace


class Shelf:
    """Keeps the traces of iterations 1, 2, 4, 8, ... and of the latest one, or else all.

    A trace that is to give way says so in its file name, along with its run. So a restored run
    finds its own, and nothing else is ever removed.
    """

    def __init__(self, folder: Folder, run_id: str, *, keep_all: bool) -> None:
        self.folder = folder
        self._run_id = run_id
        self._keep_all = keep_all
        self._passing: list[str] | None = None

    def add(self, trace: Trace, iteration: int, heading: str) -> None:
        passing_label = f"{self._run_id}.latest"
        if self._passing is None:
            self._passing = [f for f in self.folder.files() if f.endswith(f".{passing_label}")]
        stays = self._keep_all or iteration.bit_count() <= 1
        stem = iteration_name(iteration)
        run = self.folder.new_folder(stem)
        try:
            name = trace.write(run, self._run_id if stays else passing_label, heading)
        except Exception:
            run.remove_if_empty()
            raise
        if not stays:
            self._passing.append(f"{posixpath.basename(run.path)}/{name}")
        for old in [
            file for file in self._passing if not file.startswith((f"{stem}/", f"{stem}_"))
        ]:
            self.folder.remove_file(old)
            self._passing.remove(old)
