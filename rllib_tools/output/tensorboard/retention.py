"""A folder of traces, one TensorBoard run each, that stays short however long training goes on."""

import contextlib
import posixpath
import re

from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.tensorboard.trace import Trace


class Retention:
    """Keeps the first trace at or after iterations 1, 2, 4, 8, ..., and the latest one.

    A trace that is to give way says so in its file name, along with its run. So a restored run
    finds its own, and nothing else is ever removed.

    Args:
        keep_first: This many traces stay, whatever their iterations.
    """

    def __init__(self, folder: Folder, *, keep_first: float) -> None:
        self.folder = folder
        self._keep_first = keep_first
        self._passing: list[str] | None = None
        self._kept: list[int] = []
        self._latest_number, self._latest_stem = 0, ""

    def add(self, trace: Trace, run_id: str, iteration: int, heading: str, number: int) -> bool:
        """Returns whether the trace is there to stay.

        Args:
            number: Its place among the run's traces. After a fault they may come in any order.
        """
        passing_label = f"{run_id}.latest"
        if self._passing is None:
            files = self.folder.files()
            self._passing = [f for f in files if f.endswith(f".{passing_label}")]
            ours = (re.fullmatch(rf"iter_(\d+).*\.{run_id}", file) for file in files)
            self._kept = [int(found[1]) for found in ours if found]
        stays = len(self._kept) < self._keep_first or not any(
            kept < iteration and kept.bit_length() == iteration.bit_length() for kept in self._kept
        )
        stem = iteration_name(iteration)
        run = self.folder.new_folder(stem)
        try:
            name = trace.write(run, run_id if stays else passing_label, heading)
        except Exception:
            run.remove_if_empty()
            raise
        if stays:
            self._kept.append(iteration)
        else:
            self._passing.append(f"{posixpath.basename(run.path)}/{name}")
        if number >= self._latest_number:
            self._latest_number, self._latest_stem = number, stem
        latest = (f"{self._latest_stem}/", f"{self._latest_stem}_")
        for old in [file for file in self._passing if not file.startswith(latest)]:
            # The next trace tries again. A failure here would have this one written twice.
            with contextlib.suppress(Exception):
                self.folder.remove_file(old)
                self._passing.remove(old)
        return stays
