"""Which columns of a table name each row's video. What could mean two things is a ValueError."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from ...names import MEDIA_SUFFIXES
from ..formats.table import Table, column_key
from ..headings import heading_of
from ..locations import suffix_of
from ..times import is_time
from .options import Column, listing, place_of

# Column keys, the likeliest first. TGIF-QA's vid_id and MSR-VTT's id are row numbers, not files.
_PATHS = ("path", "videopath", "filepath", "filename", "file", "imagepath")
_VIDEOS = (
    "videoid", "video", "youtubeid", "ytid", "gifname", "videoname", "vidname", "vid", "clipid",
    "imageid", "image", "videouid", "id", "name",
)  # fmt: skip
_IDS = ("id", "videoid", "clipid")
_SMALL = re.compile(r"\d{1,3}")
KNOWN = frozenset({*_PATHS, *_VIDEOS})


class Ids(NamedTuple):
    video: int  # the place of a path, or of an id that stands for a file
    name: int | None  # of the id, beside a path
    boxes: int | None
    has_paths: bool


def choose_ids(table: Table, stated: Column, is_video: Callable[[str], bool]) -> Ids:
    keys = [column_key(name) for name in table.columns]

    def places(names: tuple[str, ...]) -> list[int]:
        return [at for name in names for at, key in enumerate(keys) if key == name]

    def found(place: int) -> float:
        values = list(dict.fromkeys(table.values(place)))[:32]
        return sum(map(is_video, values)) / max(len(values), 1)

    def first(among: list[int]) -> int | None:
        if twins := [at for at in among[1:] if keys[at] == keys[among[0]]]:
            raise ValueError(
                f"two columns are called {table.columns[among[0]]}; rename one, or give "
                f"--id-column {among[0] + 1} or {twins[0] + 1}"
            )
        return among[0] if among else None

    chosen, boxes = place_of(table, stated), first(places(("boxes",)))
    if (path := first(places(_PATHS))) is not None:
        name = first(places(_IDS)) if chosen is None else chosen
        return Ids(path, None if name == path else name, boxes, True)
    if chosen is not None:
        return Ids(chosen, None, boxes, not table.has_header)

    named = places(_VIDEOS)
    # Video-MME has a video_id that counts rows, and a videoID that names files.
    likely = [at for at in named if at == named[0] or keys[at] not in ("id", "name")]
    if (video := first([at for at in likely if len(likely) == 1 or found(at)])) is None:
        video = first(named)
    if video is not None and found(video):
        return Ids(video, None, boxes, False)

    others = [at for at in range(min(len(keys), 100)) if at != video and table.values(at)]
    files = [at for at in others if all(suffix_of(v) in MEDIA_SUFFIXES for v in table.values(at))]
    matching = [at for at in others if found(at) > 0.5]
    if not table.has_header:
        named = [at for at in files or matching if not is_time(table.values(at)[0])]
        if len(named) > 1:
            raise ValueError(
                f"it has no header, and columns {named[0] + 1} and {named[1] + 1} both name "
                "videos; give --id-column"
            )
        return Ids(named[0] if named else 0, None, None, True)
    if video is None and len(files) == 1:
        return Ids(files[0], None, boxes, False)
    # A time or a class may happen to be a video's name.
    matching = [
        at
        for at in matching
        if not (heading_of(table.columns[at]) or all(map(_SMALL.fullmatch, table.values(at))))
    ]
    if matching:
        other = shlex.quote(table.columns[matching[0]] or str(matching[0] + 1))
        fault = (
            "no column is known to name" if video is None else f"{table.label(video)} names none of"
        )
        raise ValueError(f"{fault} the videos, but {other} seems to; give --id-column {other}")
    if video is None:
        raise ValueError(
            f"there is no path column; {listing(table)}. For an annotation file, give "
            "--videos DIR and --id-column NAME"
        )
    return Ids(video, None, boxes, False)
