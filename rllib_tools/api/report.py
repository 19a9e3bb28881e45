"""`report`, which writes the viewer's page as one file."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis.tables.step_table import Flattener
from rllib_tools.api.picking import query_of
from rllib_tools.output.folder import Folder
from rllib_tools.output.user_files import check_output
from rllib_tools.support.paths import PathLike, Readable, absolute, locate_record
from rllib_tools.viewer.report import write_report


@dataclass(frozen=True, repr=False)
class Report:
    """A report that has been written. It prints as the command does, and shows inline in Jupyter.

    Attributes:
        output: The file, as it was named.
        path: Its absolute path or URI.
        size: In bytes.
        notes: What the file leaves out.
    """

    output: str
    path: str
    size: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        written = f"Wrote {self.output} ({self.size / 1e6:.1f} MB). Open it in a browser."
        return "\n".join([written, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """The output name, size and notes as plain values."""
        return {"output": self.output, "size": self.size, "notes": list(self.notes)}

    def _repr_html_(self) -> str:
        """The page in a frame that holds it whole, so that it cannot reach the notebook."""
        file = Folder.at(self.path)
        page = html.escape(file.parent.read(file.name).decode())
        return (
            '<iframe title="rllib_tools report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 800px; border: 0" srcdoc="{page}"></iframe>'
        )


def report(
    path: Readable,
    output: PathLike = "report.html",
    *,
    keys: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    **pick: Any,
) -> Report:
    """Writes the viewer, with its data, as one offline HTML file, as `rllib-tools report` does.

    Args:
        path: An episode file, a run or an experiment.
        output: The file to write.
        keys: Glob patterns of the series to keep.
        exclude: Glob patterns of series to leave out.
        **pick: The options that pick episodes, as in `iteration="last"`.
    """
    query = query_of(pick)
    flattener, name = Flattener(keys, exclude), os.fspath(output)
    check_output(name)
    if not isinstance(path, str | os.PathLike):
        path = locate_record(path)
    size, notes = write_report(path, query, flattener, name)
    return Report(name, absolute(name), size, tuple(notes))
