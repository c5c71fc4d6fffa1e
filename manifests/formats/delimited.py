"""Tables in text: CSV and its relatives, with a header or without, and plain lists."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import islice
from typing import Any

from ...names import MEDIA_SUFFIXES, split_suffix
from ..errors import ManifestError
from ..headings import heading_of
from ..locations import suffix_of
from ..times import is_time
from .table import SAMPLE, Rows, Table, column_key

_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 30  # lines
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_AFTER_MEDIA = re.compile(
    rf"""({"|".join(map(re.escape, MEDIA_SUFFIXES))})"?(?:[\s,;|]+|$)""", re.IGNORECASE
)
_BEFORE_NUMBER = re.compile(r"\s(?=\d[\d.:]*(?:\s|##|$))")

Cut = Callable[[str], list[str]]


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


def _is_comment(line: str) -> bool:
    return line == "#" or line.startswith(("# ", "##"))


def _cells(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in row] or [""]


@_long_fields()
def headed_table(
    location: str, text: str, known: Collection[str], is_video: Callable[[str], bool]
) -> Table | None:
    """None if no line near the top names a known column, or a start and an end."""
    best, header, above = (0, 0), None, []
    for number, line in enumerate(islice(lines_of(text), _HEADER_WITHIN), 1):
        if not _is_comment(line) and _AFTER_MEDIA.search(line):
            break  # A line that names a file is a row, so no later line is the header.
        cuts = {d: _cells(line.strip() if d == " " else line, d) for d in ",\t;| "}
        scores = {d: _header_score(cells, d, known) for d, cells in cuts.items()}
        delimiter = max(scores, key=scores.__getitem__)
        first, score = cuts[delimiter][0], scores[delimiter]
        if first and score[0] < 2 and column_key(first) not in known:
            above.append(first)
        if score[0] and score > best:
            if any(map(is_video, above)):
                break  # The rows have begun.
            best, header = score, (number, delimiter, cuts[delimiter])
    return _table(location, text, *header) if header else None


def _header_score(cells: list[str], delimiter: str, known: Collection[str]) -> tuple[int, int]:
    """How many of the cells name a column that is known, and how many there are."""
    keys = [column_key(cell) for cell in cells]
    named = len(set(keys).intersection(known))
    times = sum(bool(heading_of(cell)) for cell in cells[:200] if len(cell) < 80)
    if delimiter == " " and (re.search("[,\t;|]", "".join(cells)) or not named or times < 2):
        return 0, 0  # a title
    if not named and (times < 2 or any(map(is_time, cells))):
        times = 0
    return named + times, sum(map(bool, keys))


def _table(location: str, text: str, skip: int, delimiter: str, columns: list[str]) -> Table:
    if len(columns) == 1 and suffix_of(location) != ".csv":
        delimiter = "\t"  # A comma in a list of paths is part of a name.
    rows = partial(_delimited_rows, location, text, skip, delimiter, columns)
    return Table(columns, [row for _, row in islice(rows(range(len(columns))), SAMPLE)], rows)


def _delimited_rows(
    location: str, text: str, skip: int, delimiter: str, columns: list[str], places: Sequence[int]
) -> Rows:
    def reader(**options: Any) -> Any:
        lines = islice(lines_of(text), skip, None)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True, **options)

    rows, width, line = reader(), len(columns), skip
    with _long_fields():
        if delimiter == "\t" and '"' in text:
            try:
                for _ in reader():
                    pass
            except csv.Error:  # Most TSV files quote nothing, so a caption may open with a quote.
                rows = reader(quoting=csv.QUOTE_NONE)
        try:
            for row in rows:
                line = skip + rows.line_num
                first = row[0].strip() if row else ""
                if first[:1] in "#" or first == columns[0]:
                    cells = [cell.strip() for cell in row]
                    if not any(cells) or cells == columns or _is_comment(first):
                        continue
                if len(row) < width:
                    row += [""] * (width - len(row))
                elif len(row) > width and any(columns) and "".join(row[width:]).strip():
                    raise ManifestError(
                        f"{location}, line {line}: {len(row)} cells under a header of {width}; "
                        f"put quotes round a value that holds {delimiter!r}"
                    )
                yield line, [row[place].strip() for place in places]
        except csv.Error as error:
            raise ManifestError(
                f"{location}, line {line + 1}: a quote mark is not closed properly ({error})"
            ) from error


@_long_fields()
def headless_table(location: str, text: str, is_video: Callable[[str], bool], width: int) -> Table:
    """Of the ways to cut the first lines into cells, the one in which most have a video."""
    lines = [line for _, line in islice(_filled_lines(text), SAMPLE)]
    delimiters = {
        partial(_cells, delimiter=d): d
        for d in _DELIMITERS
        if 2 * sum(len(_cells(line, d)) > 1 for line in lines) > len(lines)
    }
    is_tabular = suffix_of(location) in (".csv", ".tsv", ".tab") or "\t" in delimiters.values()
    cuts: list[Cut] = [*delimiters, _after_file] if is_tabular else [_after_file, *delimiters]
    cuts += [_before_number, _words]

    @cache
    def likeness(cell: str) -> int:
        if not cell or len(cell) > 4096:
            return 0
        # A class number may happen to be a video's name.
        return (3 - is_time(cell)) * is_video(cell) or suffix_of(cell) in MEDIA_SUFFIXES

    def fit(cut: Cut) -> tuple[bool, int]:
        rows = [cut(line) for line in lines]
        reach = 50 if cut in delimiters else max(width, 1)
        found = sum(max(map(likeness, row[:reach])) for row in rows)
        return 2 * sum(len(row) >= width for row in rows) > len(rows), found

    cut = max(cuts, key=fit)
    columns = [""] * max((len(cut(line)) for line in lines), default=1)
    if cut in delimiters:
        if _is_header(*map(cut, lines), is_video=is_video):
            return _table(
                location, text, next(_filled_lines(text))[0], delimiters[cut], cut(lines[0])
            )
        return _table(location, text, 0, delimiters[cut], columns)

    def rows(places: Sequence[int]) -> Rows:
        is_plain = cut is _after_file and list(places) == [0]
        for number, line in _filled_lines(text):
            if is_plain and split_suffix(line)[1] and line[0] not in ',;"':
                yield number, [line]
                continue
            cells = cut(line)
            if len(columns) < 3 <= len(cells):  # they could be a start and an end
                raise ManifestError(f"{location}, line {number}: more cells than the lines above")
            yield number, [cells[place] if place < len(cells) else "" for place in places]

    return Table(columns, [row for _, row in islice(rows(range(len(columns))), SAMPLE)], rows)


def _is_header(first: list[str], *rows: list[str], is_video: Callable[[str], bool]) -> bool:
    """Whether a line of unknown words stands above a column of files or of numbers."""

    def is_value(cell: str) -> bool:
        return is_time(cell) or suffix_of(cell) in MEDIA_SUFFIXES

    columns = zip(first, *rows, strict=False)
    return (
        bool(rows)
        and not any(is_value(cell) or (cell and is_video(cell)) for cell in first)
        and any(name and all(map(is_value, cells)) for name, *cells in columns)
    )


def _filled_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines_of(text), 1):
        if (line := line.strip().rstrip(",;")) and not (line[0] == "#" and _is_comment(line)):
            yield number, line


def _after_file(line: str) -> list[str]:
    """A path or an id, which may hold spaces and commas. More may follow a file's extension."""
    line = line.lstrip(",;").strip('"')
    if suffix_of(line) in MEDIA_SUFFIXES or not (match := _AFTER_MEDIA.search(line)):
        return [line]
    rest = line[match.end() :]
    with suppress(StopIteration):
        return [line[: match.end(1)], *_cells(rest, next(d for d in _DELIMITERS if d in match[0]))]
    return [line[: match.end(1)], *_words(rest)]


def _before_number(line: str) -> list[str]:
    name, *rest = _BEFORE_NUMBER.split(line, 1)
    return [name.strip().strip('"'), *(_words(rest[0]) if rest else ())]


def _words(line: str) -> list[str]:
    """What follows `##` is one cell, as the sentences of Charades-STA are."""
    words, _, sentence = line.partition("##")
    return [*(words.split() or [""]), *[sentence] * bool(sentence)]
