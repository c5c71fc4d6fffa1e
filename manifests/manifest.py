"""The entries of one manifest or annotation file."""

# os.path on strings is several times faster than Path over a million rows.
# ruff: noqa: PTH110

import os
import re
from collections import Counter
from collections.abc import Iterator

from ..names import MEDIA_SUFFIXES, cut_endings, segment_ending, split_suffix
from .columns.layout import Layout
from .columns.options import Columns
from .columns.recognition import WHOLE
from .entry import Entry
from .errors import ManifestError
from .fitting import FrameTimes, Lengths, from_frames, misfits, without_upload_times
from .folders import stem_of
from .formats.reading import text_in
from .locations import absolute, folder_of, is_url, name_of, suffix_of
from .matching import Library
from .series import frame_files
from .times import BLANKS, SECONDS

_CUT = re.compile(r"(_\d{6}_\d{6})(\.\w+)?$")


class Manifest:
    """`entries` has one for each distinct row. With a `library`, files are looked up by name."""

    def __init__(
        self, location: str, library: Library | None, columns: Columns, frame_times: FrameTimes
    ) -> None:
        self._library, self._base = library, folder_of(location)
        self._layout = Layout(
            location, text_in(location), columns, self._is_video, self._frame_count
        )
        self._rows = 0
        self._cuts: set[Entry] = set()  # whose files are named after their times
        self.unread: dict[str, str] = {}  # by id, why a segment in frames has no times
        self.entries = _with_distinct_ids(dict(self._read_rows()), self._cuts)
        if self._layout.counts_frames:
            converted = list(from_frames(self.entries, frame_times))
            self.entries = [each for each in converted if isinstance(each, Entry)]
            self.unread = dict(each for each in converted if not isinstance(each, Entry))
        self._used_whole = len(self._cuts)
        if self._layout.segments.times:
            self._fit_to_files(Lengths(frame_times))

    def describe(self) -> str:
        rows = f"{self._rows:,} row{'s' * (self._rows != 1)}"
        cut = f". Times dropped, as the file is cut already or missing: {self._used_whole:,}"
        name = name_of(self._layout.location)
        return f"{name}, {rows}: {self._layout.describe()}{cut * bool(self._used_whole)}"

    def _located(self, cell: str) -> str | None:
        cell = _with_slashes(cell, self._base)
        if self._library:
            return self._library.find(cell)
        return path if os.path.exists(path := absolute(cell, self._base)) else None

    def _is_video(self, cell: str) -> bool:
        try:
            return bool(cell.strip("./~") and self._located(cell))
        except ValueError:  # it names several
            return "\0" not in cell

    def _frame_count(self, cell: str) -> int | None:
        try:
            path = self._located(cell)
            return (
                len(frame_files(path)) if path and suffix_of(path) not in MEDIA_SUFFIXES else None
            )
        except (OSError, ValueError):
            return None

    def _read_rows(self) -> Iterator[tuple[Entry, bool]]:
        """Each row's entry, and whether the row gave its id."""
        library, base, has_paths = self._library, self._base, self._layout.ids.has_paths
        for number, key, name, start, end, boxes in self._layout.rows():
            self._rows += 1
            try:
                if "\\" in key:
                    key = _with_slashes(key, base)
                stem, suffix = ("", "") if name or "://" in key else split_suffix(key)
                is_id = not (has_paths or suffix or "://" in key)
                if library:
                    path, is_cut = _look_up(library, key, start or 0, end)
                elif is_id:
                    raise ValueError(
                        f"{key!r} is an id, not a file; give the folder of the files with "
                        "--videos DIR"
                    )
                else:
                    path, is_cut = absolute(key, base), False
                # Annotations of other kinds keep lists of coordinates under this name.
                has_boxes = boxes and boxes.lower() not in BLANKS and boxes[0] not in "[{"
                boxes_path = absolute(_with_slashes(boxes, base), base) if has_boxes else None
            except ValueError as error:
                raise self._layout.fault(number, error) from error
            id = name or (key if is_id else suffix and stem[stem.rfind("/") + 1 :])
            id = id or stem_of(key if library else path)
            entry = Entry(id, path, start, end, boxes_path)
            cut = end and _CUT.search(path, len(path) - 21)
            if end and (is_cut or (cut and cut[1] == cut_endings(start or 0, end)[0])):
                self._cuts.add(entry)
            yield entry, bool(name)

    def _fit_to_files(self, lengths: Lengths) -> None:
        layout, segments = self._layout, self._layout.segments
        is_beside_path = layout.ids.has_paths and layout.table.has_header
        # Under a bare `start` and `end`, or beside a path, times are those of the file itself.
        if not is_beside_path and (layout.given.states_times or not segments.is_bare):
            before, self.entries = self.entries, without_upload_times(self.entries, lengths)
            self._used_whole += sum(a is not b for a, b in zip(before, self.entries, strict=True))
        if layout.given.time_unit:
            return  # The user has vouched for the times, so a row that does not fit fails alone.
        cells = [cell for time in segments.times for cell in layout.table.values(time.place)]
        unit_is_open = "".join(cells).isdecimal() and not any(
            t.heading.unit for t in segments.times
        )
        if fault := misfits(self.entries, lengths, unit_is_open):
            raise ManifestError(
                f"{layout.location}: {fault}. If the times are not in {segments.units[0]}, give "
                "--time-unit ms, frames or another; if they are, --time-unit "
                f"{'s' if segments.units[0] == SECONDS else segments.units[0]} lets such rows fail "
                f"alone. If the files are cut already, give {WHOLE}"
            )


def _with_slashes(path: str, base: str) -> str:
    """Manifests written on Windows separate folders with backslashes."""
    if "\\" not in path or os.path.exists(absolute(path, base)):
        return path
    return path.replace("\\", "/")


def _look_up(library: Library, key: str, start: float, end: float | None) -> tuple[str, bool]:
    """A row's file, and whether its name says that it was cut at these times."""
    if is_url(key) or (key.startswith("/") and os.path.exists(key)):
        return absolute(key), False
    found, is_cut = library.find_segment(key, start, end) if end else (library.find(key), False)
    return found or absolute(key, library.folder), is_cut


def _with_distinct_ids(named: dict[Entry, bool], cuts: set[Entry]) -> list[Entry]:
    """Rows that were given no ids and would share one are told apart by extension and by times."""
    uses = Counter(entry.id for entry, given in named.items() if not given)
    if not cuts and uses.total() == len(uses):
        return list(named)
    suffixes: dict[tuple[str, str], set[str]] = {}
    for entry, given in named.items():
        if not given and uses[entry.id] > 1:
            place = entry.id, entry.path.rpartition(".")[0]
            suffixes.setdefault(place, set()).add(suffix_of(entry.path))

    def distinct(entry: Entry, given: bool) -> Entry:
        id, path, start, end, boxes = entry
        if not given and uses[id] > 1:
            id += suffix_of(path) * (len(suffixes[id, path.rpartition(".")[0]]) > 1)
            id += segment_ending(start, end) * ((start, end) != (None, None))
        return Entry(id, path, *((None, None) if entry in cuts else (start, end)), boxes)

    return [distinct(entry, given) for entry, given in named.items()]
