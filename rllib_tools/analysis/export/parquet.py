"""Writes Arrow tables into one Parquet file."""

from collections.abc import Iterator
from typing import IO

import pyarrow
import pyarrow.parquet

_ROW_GROUP_BYTES = 2**25


def write_parquet(file: IO[bytes], tables: Iterator[pyarrow.Table]) -> int:
    """Writes tables of one schema, gathered into row groups, and returns the number of rows."""
    first = next(tables, None)
    if first is None:
        raise ValueError("None of these episodes could be read, or has a step.")
    waiting, waiting_bytes = [first], 0
    num_rows = len(first)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in tables:
            if table.schema != writer.schema:
                raise ValueError(
                    "The episodes' spaces differ. Pick those of one env, with --trial."
                )
            if waiting_bytes > _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.concat_tables(waiting))
                waiting, waiting_bytes = [], 0
            waiting.append(table)
            waiting_bytes += table.nbytes
            num_rows += len(table)
        writer.write_table(pyarrow.concat_tables(waiting))
    return num_rows
