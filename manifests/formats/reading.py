"""Which reader a manifest gets."""

from collections.abc import Callable, Collection

from ..errors import ManifestError
from ..locations import read_text, suffix_of
from .delimited import headed_table, headless_table
from .parquet import parquet_table
from .records import json_table
from .table import Table

_JSON = {".json", ".jsonl", ".ndjson"}
_PARQUET = {".parquet", ".pq"}
MANIFEST_SUFFIXES = frozenset({".csv", ".list", ".lst", ".tab", ".tsv", ".txt", *_JSON, *_PARQUET})
UNREAD_SUFFIXES = frozenset(
    {".arrow", ".feather", ".gz", ".ods", ".pkl", ".xls", ".xlsx", ".xml", ".yaml", ".yml"}
)


def text_in(location: str) -> str | None:
    """What a manifest holds; None if it is Parquet, which is read a column at a time."""
    if suffix_of(location) in UNREAD_SUFFIXES:
        raise ManifestError(f"{location}: save this manifest as CSV, TSV, JSON or Parquet")
    if suffix_of(location) in _PARQUET:
        return None
    if "\0" in (text := read_text(location)):
        raise ManifestError(f"{location}: this is not UTF-8 text; save the file as UTF-8")
    return text


def read_table(
    location: str,
    text: str | None,
    known: Collection[str],
    is_video: Callable[[str], bool] = lambda cell: False,
    width: int = 1,
) -> Table:
    """`text` is `text_in(location)`. By the column keys in `known` the header is recognised.

    Lines without a header are cut so that a cell `is_video`, and into `width` cells or more.
    """
    if text is None:
        return parquet_table(location)
    if suffix_of(location) in _JSON:
        return json_table(location, text, known)
    return headed_table(location, text, known, is_video) or headless_table(
        location, text, is_video, width
    )
