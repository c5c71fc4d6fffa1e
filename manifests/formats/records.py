"""JSON and JSON Lines files as tables."""

import json
import re
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from ...names import MEDIA_SUFFIXES
from ..errors import ManifestError
from ..locations import suffix_of
from .table import SAMPLE, Rows, Table, column_key

VALUE = "value"  # the column of what a key stands for, if that is neither a record nor a path


def json_table(location: str, text: str, known: Collection[str]) -> Table:
    try:
        return _table(location, _records(_parse(location, text), known))
    except RecursionError:
        raise ManifestError(f"{location}: its JSON is nested too deeply") from None


def _parse(location: str, text: str) -> Any:
    """One document, or a list of the documents that follow one another. Numbers stay text."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
    gap = re.compile(r"\S")
    documents: list[Any] = []
    position = 0
    keys: dict[str, str] = {}
    try:
        while start := gap.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            if documents and isinstance(document, dict):  # Share the keys between the lines.
                document = {keys.setdefault(key, key): value for key, value in document.items()}
            documents.append(document)
    except json.JSONDecodeError as error:
        raise ManifestError(
            f"{location}, line {error.lineno}: not valid JSON: {error.msg}"
        ) from error
    return documents[0] if len(documents) == 1 else documents


def _records(document: Any, known: Collection[str]) -> list[Any]:
    """The list of records, wherever this kind of annotation file keeps it."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    top = {column_key(key): value for key, value in islice(document.items(), 100)}
    if named := [value for key, value in top.items() if key in known]:
        if _is_column(named[0]):  # As pandas writes it.
            if all(isinstance(value, dict) for value in values):
                return [{key: document[key].get(row) for key in document} for row in named[0]]
            if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
                return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        has_records = any(_holds_records(value, known) for value in values)
        if isinstance(named[0], str) and (top.keys() & {"path", "videoid"} or not has_records):
            return [document]
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        pairs = (zip(map(str, names), row, strict=False) for row in data if isinstance(row, list))
        if len(records := list(map(dict, pairs))) == len(data):
            return records
    for key in ("videos", "database", "images", "questions", "annotations", "data"):
        if document.get(key) and isinstance(document[key], list | dict):
            return _records(document[key], known)
    if lists := [value for value in values if _holds_records(value, known)]:
        return [record for records in lists for record in records]  # Such as one list a split.
    return [_keyed_record(key, value) for key, value in document.items()]


def _is_column(value: Any) -> bool:
    if isinstance(value, dict):
        return all(row.isdecimal() for row in value) or all(
            isinstance(cell, str) and suffix_of(cell) in MEDIA_SUFFIXES for cell in value.values()
        )
    return isinstance(value, list) and not any(isinstance(cell, dict) for cell in value[:1])


def _holds_records(value: Any, known: Collection[str]) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and any(column_key(key) in known for key in first)


def _keyed_record(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"id": key} | value
    if isinstance(value, str) and suffix_of(value) in MEDIA_SUFFIXES:
        return {"id": key, "path": value}
    return {"id": key, VALUE: value if isinstance(value, list) and len(value) == 2 else None}


def _table(location: str, records: list[Any]) -> Table:
    columns: list[str] = []
    place: dict[str | int, int] = {}
    for number, record in enumerate(records):
        if isinstance(record, str):
            records[number] = record = {"path": record}
        elif isinstance(record, list):
            records[number] = record = dict(enumerate(record))
        elif not isinstance(record, dict):
            raise ManifestError(
                f"{location}, record {number + 1}: expected an object or a path, "
                f"not {json.dumps(record)[:80]}"
            )
        if not place.keys() >= record.keys():
            _add_columns(record, columns, place)

    def rows(places: Sequence[int], consume: bool = True) -> Rows:
        slots = {name: places.index(at) for name, at in place.items() if at in places}
        for number, record in enumerate(records):
            if consume:
                records[number] = None  # Entries take the place of the records in memory.
            cells = [""] * len(places)
            for name, value in record.items():
                if value is not None and name in slots:
                    cells[slots[name]] = value.strip() if isinstance(value, str) else text_of(value)
            if any(cells) or any(record.values()):
                yield number + 1, cells

    sample = [row for _, row in islice(rows(range(len(columns) or 1), consume=False), SAMPLE)]
    return Table(columns or ["path"], sample, rows, "record")


def _add_columns(record: dict[Any, Any], columns: list[str], place: dict[str | int, int]) -> None:
    """`ID` and `id` are one column, unless one record has both."""
    for name in (name for name in record if name not in place):
        key = column_key(name) if isinstance(name, str) else ""
        twin = next((at for at, n in enumerate(columns[:100]) if column_key(n) == key), None)
        if not key or twin is None or any(place.get(other) == twin for other in record):
            twin = len(columns)
            columns.append(name if isinstance(name, str) else "")
        place[name] = twin


def text_of(value: Any) -> str:
    """A cell that is not text. `{"start": 5, "end": 10}` is written as the pair that it is."""
    if isinstance(value, dict):
        ends = [value.get(key) for key in ("start", "begin", "from", "end", "stop", "to")]
        if len(ends := [end for end in ends if end is not None]) == 2:
            return str(ends)
    return str(value)
