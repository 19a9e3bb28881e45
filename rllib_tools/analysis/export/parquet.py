"""Writes Arrow tables into one Parquet file."""

from collections.abc import Iterator
from typing import IO

import pyarrow
import pyarrow.parquet

_ROW_GROUP_BYTES = 2**25


def write_parquet(file: IO[bytes], tables: Iterator[pyarrow.Table]) -> int:
    waiting = [next(tables, None)]
    if waiting[0] is None:
        raise ValueError("None of these episodes could be read, or has a step.")
    count, size = len(waiting[0]), 0
    with pyarrow.parquet.ParquetWriter(file, waiting[0].schema) as writer:
        for table in tables:
            if table.schema != writer.schema:
                raise ValueError(
                    "The episodes' spaces differ. Pick those of one env, with --trial."
                )
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.concat_tables(waiting))
                waiting, size = [], 0
            waiting.append(table)
            count, size = count + len(table), size + table.nbytes
        writer.write_table(pyarrow.concat_tables(waiting))
    return count
