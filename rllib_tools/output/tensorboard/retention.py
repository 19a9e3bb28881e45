"""A folder of traces, one TensorBoard run each, that stays short however long training goes on."""

import contextlib
import dataclasses
import re

from rllib_tools.output.folder import Folder, iteration_name
from rllib_tools.output.tensorboard import events
from rllib_tools.output.tensorboard.trace import Trace

# Ends the file name of a trace that the next one replaces.
PASSING = ".latest"


class Retention:
    """Keeps the first trace at or after iterations 1, 2, 4, 8, ..., and the latest one.

    A trace that is to give way says so in its file name, along with its run. So a restored run
    finds its own, and nothing else is ever removed. The first `keep_first` traces all stay.
    """

    def __init__(self, folder: Folder, *, keep_first: float) -> None:
        self.folder = folder
        self._keep_first = keep_first
        self._has_looked = False
        # The files of the traces that are to give way, and the iterations of those that stay.
        self._passing: list[str] = []
        self._kept: list[int] = []
        self._latest_number, self._latest_stem = 0, ""
        # By a trace's number, the folder and file name of an upload that failed.
        self._tried: dict[int, tuple[Folder, str]] = {}

    def add(self, trace: Trace, run_id: str, iteration: int, heading: str, number: int) -> bool:
        """Writes a trace, removes those that give way, and returns whether this one stays.

        `number` is its place among the run's traces. After a fault they may come in any order.
        """
        if not self._has_looked:
            self._find_earlier(run_id)
        run, name = self._tried.get(number) or self._new_place(run_id, iteration)
        self._tried.pop(number, None)
        try:
            name = trace.publish(run, name, heading)
        except Exception:
            if not run.is_local:  # it may have arrived, so the next try goes to the same place
                self._tried[number] = run, name
            run.remove_if_empty()
            raise
        stays = not name.endswith(PASSING)
        if stays:
            self._kept.append(iteration)
        else:
            self._passing.append(f"{run.name}/{name}")
        if number >= self._latest_number:
            self._latest_number, self._latest_stem = number, iteration_name(iteration)
        self._remove_replaced()
        return stays

    def _find_earlier(self, run_id: str) -> None:
        for file in self.folder.files():
            if file.endswith(f".{run_id}{PASSING}"):
                self._passing.append(file)
            elif found := re.fullmatch(rf"iter_(\d+).*\.{run_id}", file):
                self._kept.append(int(found[1]))
        self._has_looked = True

    def _new_place(self, run_id: str, iteration: int) -> tuple[Folder, str]:
        # Numbers with one bit length lie between the same two powers of two.
        follows_a_kept_one = any(
            kept < iteration and kept.bit_length() == iteration.bit_length() for kept in self._kept
        )
        stays = len(self._kept) < self._keep_first or not follows_a_kept_one
        run = self.folder.new_folder(iteration_name(iteration))
        label = run_id if stays else run_id + PASSING
        return dataclasses.replace(run, shared=False), events.file_name(label)

    def _remove_replaced(self) -> None:
        latest = (f"{self._latest_stem}/", f"{self._latest_stem}_")
        for old in [file for file in self._passing if not file.startswith(latest)]:
            # The next trace tries again. A failure here would have this one written twice.
            with contextlib.suppress(Exception):
                self.folder.remove_file(old)
                self._passing.remove(old)
