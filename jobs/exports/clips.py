"""A playable file for each search hit, or for each relation span."""

import heapq
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...pipeline.search import search
from ...pipeline.video.reader import Reader
from ...pipeline.video.timeline import TOLERANCE
from ...store.errors import StoreError
from ...store.exports.output import Output
from ...store.format.files import Url
from ...store.reader import Record
from .export import Exported
from .footage import Files, Line, write_files
from .mp4 import ends_of, write_mp4

HITS = 10


class Clip(NamedTuple):
    id: str
    start: float  # seconds from the file's first frame
    end: float
    score: float
    title: str  # what the file's name ends with
    about: Line


def write(
    records: Iterable[Record],
    output: Output,
    query: str | None = None,
    top: int | None = None,
    videos: Url | None = None,
    **filters: Any,
) -> Exported:
    clips: Iterable[Clip]
    if query is not None:
        clips = _hits(output, query, top or HITS)
    else:
        clips = _best(_spans(records, filters), top) if top else _spans(records, filters)
    work = (
        (output.store[id], partial(_write_video, list(own)))
        for id, own in groupby(clips, lambda clip: clip.id)
    )
    done = write_files(work, output, videos, None)
    if not done.videos:
        sought = "relation span passes these filters" if query is None else "video was found"
        raise StoreError(f"there is no clip to write: in {output.store.url} no {sought}")
    return done


def _hits(output: Output, query: str, top: int) -> list[Clip]:
    store = output.store
    hits = search(store, query, top, ids=output.ids if len(output.ids) < len(store) else None)
    return [
        Clip(hit.id, hit.start, hit.end, hit.score, "", {"query": query, "rank": rank})
        for rank, hit in enumerate(hits, 1)
    ]


def _spans(records: Iterable[Record], filters: dict[str, Any]) -> Iterator[Clip]:
    for record in records:
        try:
            spans = record.spans(**filters)
        except ValueError as error:  # a name that the store does not have
            raise StoreError(str(error)) from None
        for span in spans:
            about = {
                "subject": span.subject_label,
                "predicate": span.predicate,
                "object": span.object_label,
                "kind": span.kind,
                "subject_track": span.subject,
                "object_track": span.object,
            }
            subject, predicate, object = (_word(name) for name in list(about.values())[:3])
            title = f"_{subject}-{span.subject}_{predicate}_{object}-{span.object}"
            yield Clip(record.id, span.start, span.end, span.score, title, about)


def _word(name: object) -> str:
    return re.sub(r"\W+", "-", str(name))[:16]


def _best(clips: Iterable[Clip], count: int) -> list[Clip]:
    """The best so many, with those of a video together, so that each source is opened once."""
    by_video = defaultdict(list)
    for clip in heapq.nlargest(count, clips, lambda clip: clip.score):
        by_video[clip.id].append(clip)
    return [clip for own in by_video.values() for clip in own]


def _write_video(clips: list[Clip], reader: Reader, files: Files) -> None:
    ends, made, names = ends_of(reader.times), dict[range, Path](), set[str]()
    for clip in clips:
        rows = _rows(reader, clip.start, clip.end)
        first, last = reader.numbers[[rows[0], rows[-1]]].tolist()
        name = f"{first:06}-{last:06}{clip.title}"
        while name.lower() in names:  # `_word` may make two predicates alike
            name += "_"
        names.add(name.lower())
        start, end = np.round([reader.times[rows[0]], ends[rows[-1]]], 6).tolist()
        place = {"start": start, "end": end, "first_frame": first, "last_frame": last}
        path = files.add(f"{name}.mp4", place | {"score": round(clip.score, 6)} | clip.about)
        if rows in made:
            shutil.copyfile(made[rows], path)
        else:
            write_mp4(reader, rows, made.setdefault(rows, path))


def _rows(reader: Reader, start: float, end: float) -> range:
    """Those of the frames with `start` <= time < `end`, or else of the one that is on screen."""
    first, stop = np.searchsorted(reader.times, [start - TOLERANCE, end - TOLERANCE]).tolist()
    if first >= stop:
        stop = max(1, int(np.searchsorted(reader.times, start + TOLERANCE)))
        first = stop - 1
    return range(first, stop)
