"""Text, CSV, TSV, JSON and JSON Lines manifests as one kind of table whose cells are all text."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from ..names import MEDIA_SUFFIXES
from .errors import ManifestError
from .locations import read_text, suffix_of

MANIFEST_SUFFIXES = frozenset(
    {".csv", ".json", ".jsonl", ".list", ".lst", ".ndjson", ".tab", ".tsv", ".txt"}
)
_HEADER_WITHIN = 30  # lines
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MEDIA_THEN_MORE = re.compile(
    rf"""(.+?(?:{"|".join(map(re.escape, MEDIA_SUFFIXES))}))"?[\s,;|]+(.*)""", re.IGNORECASE
)


class Table(NamedTuple):
    """`rows` yields each row's number, counted in `unit`s, and one cell for each column."""

    columns: list[str]
    rows: Iterable[tuple[int, list[str]]]
    unit: str = "line"


def column_key(name: str) -> str:
    """`Video ID`, `video_id` and `videoID` are one column."""
    return re.sub(r"[\W_]", "", name).lower()


def read_table(location: str, known: Collection[str]) -> Table:
    """`known` holds column keys, by which the header or the list of records is recognised."""
    text = read_text(location)
    if "\0" in text:
        raise ManifestError(f"{location}: this is not UTF-8 text; save the file as UTF-8")
    if suffix_of(location) in (".json", ".jsonl", ".ndjson"):
        return _records_table(location, _records(_parse_json(location, text), known))
    return _delimited_table(location, text, known) or Table(["path"], _list_rows(location, text))


def lines_of(text: str) -> Iterator[str]:
    """Lines with their ends, one at a time: a million of them at once cost real memory."""
    return (match[0] for match in _LINE.finditer(text))


@contextmanager
def _long_fields() -> Iterator[None]:
    """Captions and transcripts ride along in annotation files. The limit is the whole process's."""
    before = csv.field_size_limit(1 << 30)
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_long_fields()
def _delimited_table(location: str, text: str, known: Collection[str]) -> Table | None:
    """None if no line near the top names a known column."""
    best, header = (0, 0), None
    for number, line in enumerate(islice(lines_of(text), _HEADER_WITHIN), 1):
        if not _is_comment(line) and _MEDIA_THEN_MORE.match(f"{line} "):
            break  # A line that names a file is a row, so no later line is the header.
        for delimiter in ",\t;|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            keys = [column_key(cell) for cell in cells]
            score = len(set(keys).intersection(known)), sum(map(bool, keys))
            if score[0] and score > best:
                best, header = score, (number, delimiter, cells)
    if header is None:
        return None
    number, delimiter, cells = header
    if len(cells) == 1 and suffix_of(location) != ".csv":
        delimiter = "\t"  # A comma in a list of paths is part of a name.
    columns = [cell.strip() for cell in cells]

    def rows() -> Iterator[tuple[int, list[str]]]:
        with _long_fields():
            yield from _delimited_rows(location, text, number, delimiter, columns)

    return Table(columns, rows())


def _delimited_rows(
    location: str, text: str, skip: int, delimiter: str, columns: list[str]
) -> Iterator[tuple[int, list[str]]]:
    def reader(**options: Any) -> Any:
        lines = islice(lines_of(text), skip, None)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True, **options)

    rows = reader()
    if delimiter == "\t" and '"' in text:
        try:
            for _ in reader():
                pass
        except csv.Error:  # Most TSV files quote nothing, so a caption may open with a quote mark.
            rows = reader(quoting=csv.QUOTE_NONE)
    width, line = len(columns), skip
    try:
        for row in rows:
            line = skip + rows.line_num
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells == columns or _is_comment(cells[0]):
                continue
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            elif len(cells) > width and any(cells[width:]):
                raise ManifestError(
                    f"{location}, line {line}: {len(cells)} cells under a header of {width}; "
                    f"put quotes round a value that holds {delimiter!r}"
                )
            yield line, cells
    except csv.Error as error:
        raise ManifestError(
            f"{location}, line {line + 1}: a quote mark is not closed properly ({error})"
        ) from error


def _is_comment(line: str) -> bool:
    return line == "#" or line.startswith(("# ", "##"))


def _list_rows(location: str, text: str) -> Iterator[tuple[int, list[str]]]:
    """A path or id on each line, perhaps followed by a class number as in UCF101's lists."""
    tabular = suffix_of(location) in (".csv", ".tsv", ".tab")
    for number, line in enumerate(lines_of(text), 1):
        line = line.strip().strip(",;").strip('"')
        if not line or _is_comment(line):
            continue
        if suffix_of(line) not in MEDIA_SUFFIXES:
            match = _MEDIA_THEN_MORE.fullmatch(line)
            if match and match[2].isdecimal():
                line = match[1]
            elif match or "\t" in line or (tabular and re.search("[,;]", line)):
                raise ManifestError(
                    f"{location}, line {number}: no header names a column of videos in "
                    f"{line[:120]!r}; call that column path, or name it with --id-column"
                )
        yield number, [line]


def _parse_json(location: str, text: str) -> Any:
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
    if any(column_key(key) in ("path", "videoid") for key in islice(document, 100)):
        values = list(document.values())
        if all(isinstance(value, dict) for value in values):  # As pandas writes it.
            return [{key: document[key].get(row) for key in document} for row in values[0]]
        if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return [document]
    for key in ("videos", "database", "images", "questions", "annotations", "data"):
        if document.get(key) and isinstance(document[key], list | dict):
            return _records(document[key], known)
    lists = [
        value
        for value in document.values()
        if isinstance(value, list)
        and value
        and isinstance(value[0], dict)
        and any(column_key(key) in known for key in value[0])
    ]
    if lists:  # Such as one list a split.
        return [record for records in lists for record in records]
    return [_keyed_record(key, value) for key, value in document.items()]


def _keyed_record(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"id": key} | value
    if isinstance(value, str) and suffix_of(value) in MEDIA_SUFFIXES:
        return {"id": key, "path": value}
    return {"id": key}


def _records_table(location: str, records: list[Any]) -> Table:
    names: dict[str, None] = {}
    for number, record in enumerate(records):
        if isinstance(record, str):
            records[number] = record = {"path": record}
        elif not isinstance(record, dict):
            raise ManifestError(
                f"{location}, record {number + 1}: expected an object or a path, "
                f"not {json.dumps(record)[:80]}"
            )
        if not names.keys() >= record.keys():
            names.update(dict.fromkeys(record))
    columns = {column_key(name): name for name in names}
    place = {name: list(columns).index(column_key(name)) for name in names}

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, record in enumerate(records):
            records[number] = None  # Entries take the place of the records in memory.
            cells = [""] * len(columns)
            for name, value in record.items():
                if value is not None:
                    cells[place[name]] = str(value).strip()
            if any(cells):
                yield number + 1, cells

    return Table(list(columns.values()) or ["path"], rows(), "record")
