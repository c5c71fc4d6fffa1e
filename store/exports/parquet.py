"""Tables of detections, tracks, relations and their spans, for pandas or DuckDB."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..reader import Record
from ..tabulating import TABLES, Tabulator
from .output import Output

_GROUP_ROWS, _GROUP_VIDEOS = 100_000, 2000  # the most that waits in memory for a row group


def write(records: Iterable[Record], output: Output) -> None:
    """A table is left out if the store does not have its stage."""
    tabulator = Tabulator(output.store)
    names = [name for name, array in TABLES.items() if array in output.store.arrays]
    with ExitStack() as stack:
        files = [_File(output.split_path(name, ".parquet")) for name in names]
        for file in files:
            stack.callback(file.close)
        for record in records:
            for file, table in zip(files, tabulator.tables(record, names), strict=True):
                file.add(table)


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._rows = 0

    def add(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self._rows += len(table)
        if self._rows >= _GROUP_ROWS or len(self._waiting) >= _GROUP_VIDEOS:
            self._flush()

    def _flush(self) -> None:
        table, self._waiting, self._rows = pa.concat_tables(self._waiting), [], 0
        writer = self._writer = self._writer or pq.ParquetWriter(self._path, table.schema)
        writer.write_table(table)

    def close(self) -> None:
        if self._waiting:
            self._flush()
        if self._writer:
            self._writer.close()
