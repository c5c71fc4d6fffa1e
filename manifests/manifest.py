"""The entries of one manifest or annotation file."""

# os.path on strings is several times faster than Path over a million rows.
# ruff: noqa: PTH110

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from ..names import MEDIA_SUFFIXES
from .entry import Entry
from .errors import ManifestError
from .folders import stem_of
from .locations import absolute, is_url, suffix_of
from .matching import Library, is_original
from .tables import Table, column_key, read_table
from .times import BLANKS, seconds

# Column keys, the likeliest first. TGIF-QA's vid_id and MSR-VTT's id are row numbers, not files.
_PATHS = ("path", "videopath", "filepath", "filename", "file", "imagepath")
_VIDEOS = (
    "videoid", "video", "youtubeid", "ytid", "gifname", "videoname", "vidname", "vid", "clipid",
    "imageid", "image", "id", "name",
)  # fmt: skip
_IDS = ("id", "videoid", "clipid")
_STARTS = ("start", "starts", "startsec", "startseconds", "starttime", "timestart")
_ENDS = ("end", "ends", "endsec", "endseconds", "endtime", "timeend")
# Under these names Kinetics, MSR-VTT and AudioSet give a clip's place in the YouTube upload.
_UPLOAD_TIMES = {*_STARTS[3:], *_ENDS[3:]}
_CUT = re.compile(r"(_\d{6}_\d{6})(\.\w+)?$")


def read_manifest(location: str, library: Library | None, id_column: str | None) -> list[Entry]:
    """One entry for each distinct row. With a `library`, files are looked up in it by name."""
    wanted = [column_key(id_column)] if id_column else []
    table = read_table(location, {*_PATHS, *_VIDEOS, *wanted, *_STARTS, *_ENDS})
    keys = [column_key(name) for name in table.columns]

    def column(names: Sequence[str]) -> int | None:
        name = next((name for name in names if name in keys), None)
        if name and keys.count(name) > 1:
            raise ManifestError(f"{location}: two columns are called {name}")
        return keys.index(name) if name else None

    listed = f"its columns are {', '.join(filter(None, table.columns))}"
    if wanted and column(wanted) is None:
        raise ManifestError(f"{location}: there is no column {id_column!r}; {listed}")
    file, name = column(_PATHS), column(wanted or _IDS)
    has_paths = file is not None
    if file is None:
        file, name = column(wanted or _VIDEOS), None
    if file is None:
        raise ManifestError(
            f"{location}: there is no path column; {listed}. For an annotation file, give "
            "--videos DIR and --id-column NAME"
        )
    start, end = column(_STARTS), column(_ENDS)
    upload_times = not has_paths and any(
        keys[time] in _UPLOAD_TIMES for time in (start, end) if time is not None
    )
    columns = file, name, start, end, column(["boxes"])
    named: dict[Entry, bool] = dict(_entries(location, table, columns, library, has_paths))
    entries = _name_segments(named)
    if upload_times:
        return _drop_times_of_cut_clips(entries)
    return [_whole(entry) if _is_named_as_cut(entry) else entry for entry in entries]


def _entries(
    location: str,
    table: Table,
    columns: Sequence[int | None],
    library: Library | None,
    has_paths: bool,
) -> Iterator[tuple[Entry, bool]]:
    """Each row's entry, and whether the row gave its id."""
    base = location.rpartition("/")[0] or "/"
    for number, cells in table.rows:
        key, name, first, last, boxes = ["" if at is None else cells[at] for at in columns]
        try:
            if not key:
                raise ValueError(f"the {table.columns[columns[0] or 0]} is empty")
            if "\\" in key:
                key = _with_slashes(key, base)
            start, end = seconds(first), seconds(last)
            if end is not None and end <= (start or 0):
                raise ValueError(f"the end, {last}, is not after the start, {first or 0}")
            if library:
                path = _look_up(library, key, start, end)
            elif has_paths or suffix_of(key) in MEDIA_SUFFIXES:
                path = absolute(key, base)
            else:
                raise ValueError(
                    f"{key!r} is an id, not a file; give the folder of the files with --videos DIR"
                )
            # Annotations of other kinds keep lists of coordinates under this name.
            has_boxes = boxes.lower() not in BLANKS and not boxes.startswith(("[", "{"))
            boxes_path = absolute(_with_slashes(boxes, base), base) if has_boxes else None
        except ValueError as error:
            raise ManifestError(f"{location}, {table.unit} {number}: {error}") from error
        is_id = not has_paths and suffix_of(key) not in MEDIA_SUFFIXES
        id = name or (key if is_id else stem_of(key if library else path))
        yield Entry(id, path, start, end, boxes_path), bool(name)


def _with_slashes(path: str, base: str) -> str:
    """Manifests written on Windows separate folders with backslashes."""
    return path if os.path.exists(absolute(path, base)) else path.replace("\\", "/")


def _look_up(library: Library, key: str, start: float | None, end: float | None) -> str:
    if is_url(key) or (key.startswith("/") and os.path.exists(key)):
        return absolute(key)
    if start is not None and end is not None:
        cut = library.find(key + _cut_ending(start, end))
        if cut:
            return cut
    found = library.find(key)
    # Another cut of the same upload is another clip.
    other_cut = found and end is not None and _is_cut(found) and not _is_cut(key)
    return found if found and not other_cut else absolute(key, library.folder)


def _cut_ending(start: float, end: float) -> str:
    """The `_000017_000027` that ends the name of a clip cut from a longer upload."""
    return f"_{int(start):06d}_{int(end):06d}"


def _is_cut(path: str) -> bool:
    return _CUT.search(path) is not None


def _is_named_as_cut(entry: Entry) -> bool:
    cut = _CUT.search(entry.path) if entry.end else None
    return cut is not None and cut[1] == _cut_ending(entry.start or 0, entry.end or 0)


def _whole(entry: Entry) -> Entry:
    return entry._replace(start=None, end=None)


def _name_segments(named: dict[Entry, bool]) -> list[Entry]:
    """Tell apart several segments of one video that were given no ids, by their times."""
    uses = Counter(entry.id for entry, given in named.items() if not given)
    return [
        entry._replace(id=f"{entry.id}_{entry.start or 0:.12g}_{_end_name(entry.end)}")
        if not given and uses[entry.id] > 1 and (entry.start, entry.end) != (None, None)
        else entry
        for entry, given in named.items()
    ]


def _end_name(end: float | None) -> str:
    return "end" if end is None else f"{end:.12g}"


def _drop_times_of_cut_clips(entries: list[Entry]) -> list[Entry]:
    """Times in the upload apply only to files that are whole uploads."""

    def original(entry: Entry) -> bool | None:
        if entry.end is None or _is_cut(entry.path):
            return None
        return is_original(entry.path, entry.start or 0, entry.end)

    # Opening every file of a large corpus takes minutes, so that is done only if a sample differs.
    stride = max(1, len(entries) // 64)
    spread = (entry for first in range(stride) for entry in entries[first::stride])
    verdicts = set(islice((v for v in map(original, islice(spread, 4096)) if v is not None), 64))

    def keeps_times(entry: Entry) -> bool:
        if True not in verdicts or _is_cut(entry.path):
            return False
        return False not in verdicts or bool(original(entry))

    return [e if keeps_times(e) else _whole(e) for e in entries]
