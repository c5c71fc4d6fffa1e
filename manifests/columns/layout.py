"""A manifest with the meaning of its columns settled, and its rows read accordingly."""

import math
from collections.abc import Callable, Iterator
from operator import itemgetter

from ..errors import ManifestError
from ..formats.reading import read_table
from ..formats.table import Table
from ..times import exact_rate
from .ids import KNOWN, choose_ids
from .options import Columns
from .recognition import choose_segments

_LISTED = 6  # columns that are not used


# Its number; a path, or an id that stands for a file; the id beside a path; the start and end, in
# seconds unless the layout `counts_frames`; a file of boxes.
Row = tuple[int, str, str, float | None, float | None, str]


class Layout:
    """ManifestError if a column could mean two things, with the options that would settle it.

    `is_video` says whether a cell names a video, and `frame_count` how many images its folder has.
    """

    def __init__(
        self,
        location: str,
        text: str | None,
        given: Columns,
        is_video: Callable[[str], bool],
        frame_count: Callable[[str], int | None] = lambda cell: None,
    ) -> None:
        self.location, self.given = location, given
        self.table = table = read_table(location, text, KNOWN | given.keys, is_video, given.width)
        try:
            self.ids = ids = choose_ids(table, given.id_column, is_video)
            taken = [at for at in (ids.video, ids.name, ids.boxes) if at is not None]
            if not (table.has_header or given.states_times):
                taken += _frame_counts(table, ids.video, frame_count)
            self.segments = choose_segments(table, given, taken, not ids.has_paths)
        except ValueError as error:
            raise ManifestError(f"{location}: {error}") from error
        segments = self.segments
        self.counts_frames = (
            segments.in_frames and not segments.rate and segments.rate_place is None
        )
        times = [time and time.place for time in (segments.start, segments.end)]
        self._places = [ids.video, ids.name, *times, segments.rate_place, ids.boxes]

    def rows(self) -> Iterator[Row]:
        used = list({at for at in self._places if at is not None})
        pick = itemgetter(*(-1 if at is None else used.index(at) for at in self._places))
        segments, in_frames = self.segments, self.segments.in_frames and not self.counts_frames
        is_json = self.table.unit == "record"
        for number, cells in self.table.rows(used):
            key, name, first, last, rate, boxes = pick([*cells, ""])
            try:
                if not key:
                    raise ValueError(f"the {self.table.label(self.ids.video)} is empty")
                if is_json and not (key + name + boxes).isascii():
                    (key + name + boxes).encode(errors="surrogateescape")  # JSON can spell worse
                start, end = segments.read(first, last) if first or last else (None, None)
                if in_frames and (start or end):
                    per_second = exact_rate(segments.rate or _rate(rate))
                    start, end = (n and round(n / per_second, 9) for n in (start, end))
            except ValueError as error:
                raise self.fault(number, error) from error
            yield number, key, name, start, end, boxes

    def fault(self, number: int, cause: object) -> ManifestError:
        return ManifestError(f"{self.location}, {self.table.unit} {number}: {cause}")

    def describe(self) -> str:
        """The columns in use, and the others with those that look like times first."""
        table, ids, segments = self.table, self.ids, self.segments
        roles: dict[str, int | None] = (
            {"paths": ids.video, "ids": ids.name} if ids.has_paths else {"ids": ids.video}
        )
        roles["boxes"] = ids.boxes
        parts = [f"{role} from {table.label(at)}" for role, at in roles.items() if at is not None]
        parts.append(segments.describe(table) if segments.times else "whole files")
        others = dict.fromkeys([*(t.place for t in segments.unused), *range(len(table.columns))])
        unused = [table.label(at) for at in others if at not in self._places and table.values(at)]
        more = f" and {len(unused) - _LISTED:,} more" * (len(unused) > _LISTED)
        return "; ".join(
            [*parts, *[f"not used: {', '.join(unused[:_LISTED])}{more}"] * bool(unused)]
        )


def _frame_counts(table: Table, video: int, frame_count: Callable[[str], int | None]) -> list[int]:
    """In mmaction2's lists a folder is followed by its number of frames, and then by classes."""
    if video + 2 >= len(table.columns):
        return []
    pairs = [(frame_count(row[video]), row[video + 1]) for row in table.sample[:8]]
    fits = [cell.isdecimal() and abs(n - float(cell)) <= 1 for n, cell in pairs if n is not None]
    return list(range(video + 1, len(table.columns))) if fits and all(fits) else []


def _rate(cell: str) -> float:
    over, _, under = cell.replace(",", ".").partition("/")
    try:
        rate = float(over) / float(under or 1)
    except (ValueError, ZeroDivisionError):
        rate = math.nan
    if not 1e-3 < rate < 1e6:
        raise ValueError(f"{cell[:80]!r} is not a frame rate")
    return rate
