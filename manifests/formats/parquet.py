"""Parquet files as tables. Only the columns in use are read, as others may hold whole videos."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from ..locations import open_bytes, reaching
from .records import text_of
from .table import SAMPLE, Rows, Table


def parquet_table(location: str) -> Table:
    from pyarrow import parquet

    with reaching(location), open_bytes(location) as file:
        schema = parquet.read_schema(file)
        fields = [_field(field) for field in schema]

    def rows(places: Sequence[int], batch_size: int = 1 << 16) -> Rows:
        wanted, number = [fields[place] for place in places], 1
        with reaching(location), open_bytes(location) as file:
            names = list(dict.fromkeys(filter(None, wanted)))
            for batch in parquet.ParquetFile(file).iter_batches(batch_size, columns=names):
                columns = [
                    _texts(batch[schema.names[place]], field != schema.names[place])
                    if field
                    else [""] * len(batch)
                    for place, field in zip(places, wanted, strict=True)
                ]
                yield from enumerate(zip(*columns, strict=True), number)
                number += len(batch)

    sample = [row for _, row in islice(rows(range(len(fields)), SAMPLE), SAMPLE)]
    return Table(list(schema.names) or ["path"], sample, rows, "row")


def _field(field: Any) -> str | None:
    """What to read of a column. Hugging Face keeps a file as its `bytes` and its `path`."""
    from pyarrow import types

    if types.is_struct(field.type) and field.type.get_field_index("path") >= 0:
        return f"{field.name}.path"
    return None if "binary" in str(field.type) else field.name


def _texts(column: Any, is_file: bool) -> list[str]:
    from pyarrow import string, types

    if is_file:
        column = column.field("path")
    if types.is_duration(column.type):
        return ["" if v is None else f"{v.total_seconds():f}s" for v in column.to_pylist()]
    if types.is_floating(column.type):  # As text, a float32 is 24.3, and a float id has no `.0`.
        numbers = column.to_numpy(zero_copy_only=False)
        return ["" if n != n else str(n).removesuffix(".0") for n in numbers]
    if not types.is_nested(column.type):
        column = column.cast(string())
    return ["" if value is None else text_of(value).strip() for value in column.to_pylist()]
