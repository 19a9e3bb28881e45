"""Steps as a Parquet or CSV table."""

import csv
import io
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.tables.step_table import Flattener, step_columns
from rllib_tools.episodes.naming import printable
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.joined import JoinedEpisodes
from rllib_tools.output.user_files import open_output
from rllib_tools.support.grouping import batched

_TEXT, _NUMBER, _WHOLE = pyarrow.string(), pyarrow.float64(), pyarrow.int64()
# A column has one type, so a key that is a number and a text by turns gets a second with this.
_AS_TEXT = "%(text)"
# A spreadsheet takes these for a formula, a number, a date or a bool.
_NOT_TEXT = re.compile(r"\s*[=+\-@']|[\t\r\n]|([\d\s.,/:%e+-]*\d[\s%]*|true|false)$", re.IGNORECASE)
_ROW_GROUP_BYTES = 2**25


def export_table(
    episodes: Episodes, entries: list[Entry], flatten: Flattener, to: str, output: str
) -> int:
    """Writes the episodes' steps as one table, and returns its number of rows.

    The rows wait in a temporary file until all columns are known.
    """
    types: dict[str, pyarrow.DataType] = {}
    sizes = []
    with tempfile.TemporaryFile() as spool:
        for batch in flatten.batches(episodes, entries, "Reading steps"):
            table = _table(batch)
            types.update(zip(table.schema.names, table.schema.types, strict=True))
            sizes.append(spool.write(_packed(table)))
        names = _final_names(types)
        spool.seek(0)

        def tables() -> Iterator[pyarrow.Table]:
            for size in episodes.track(sizes, "Writing parts"):
                table = pyarrow.ipc.open_stream(spool.read(size)).read_all()
                own = dict(zip(table.schema.names, table.columns, strict=True))
                columns = {
                    final: own[name] if name in own else pyarrow.nulls(len(table), types[name])
                    for name, final in names.items()
                }
                yield pyarrow.table(columns)

        with open_output(output) as file:
            if to == "csv":
                return _write_csv(file, list(names.values()), tables())
            return write_parquet(file, tables())


def _table(batch: JoinedEpisodes) -> pyarrow.Table:
    columns = {}
    for name, kind, values, positions in step_columns(batch):
        taken = pyarrow.array(positions, mask=positions < 0)
        if kind == "number":
            columns[name] = pyarrow.array(values, _NUMBER).take(taken)
        elif kind == "text":
            columns[name + _AS_TEXT] = pyarrow.array(values, _TEXT).take(taken)
        elif name in ("iteration", "index", "seed", "step"):
            columns[name] = pyarrow.array(values, _WHOLE).take(taken)
        else:
            texts = [value and printable(value) for value in values]
            columns[name] = pyarrow.array(texts, _TEXT).take(taken)
    return pyarrow.table(columns)


def _packed(table: pyarrow.Table) -> pyarrow.Buffer:
    sink, options = pyarrow.BufferOutputStream(), pyarrow.ipc.IpcWriteOptions(compression="lz4")
    with pyarrow.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _final_names(types: dict[str, pyarrow.DataType]) -> dict[str, str]:

    def rank(name: str) -> int:
        if name.endswith(_AS_TEXT):
            return 3
        if types[name] == _NUMBER:
            return 2
        return 1 if name == "step" else 0

    def final(name: str) -> str:
        """A column of text keeps its suffix only beside one of numbers with the same name."""
        bare = name.removesuffix(_AS_TEXT)
        return name if bare in types else bare

    return {name: final(name) for name in sorted(types, key=rank)}


def _write_csv(file: IO[bytes], header: list[str], tables: Iterable[pyarrow.Table]) -> int:
    def write(rows: Iterable[Iterable[object]]) -> None:
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_guarded, row) for row in rows)
        file.write(buffer.getvalue().encode())

    file.write(b"\xef\xbb\xbf")  # without it, Excel misreads UTF-8
    write([header])
    count = 0
    for table in tables:
        write(zip(*table.to_pydict().values(), strict=True))
        count += len(table)
    return count


def _guarded(value: object) -> object:
    """Puts a quote before text that a spreadsheet would take for something else."""
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value


def write_parquet(file: IO[bytes], tables: Iterator[pyarrow.Table]) -> int:
    first = next(tables, None)
    if first is None:
        raise ValueError("None of these episodes could be read, or has a step.")
    num_rows = 0
    groups = batched(itertools.chain([first], tables), lambda each: each.nbytes, _ROW_GROUP_BYTES)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for group in groups:
            if any(table.schema != first.schema for table in group):
                raise ValueError(
                    "The episodes' spaces differ. Pick those of one env, with --trial."
                )
            writer.write_table(pyarrow.concat_tables(group))
            num_rows += sum(map(len, group))
    return num_rows
