"""`vidgraph view`: the page of a store, with frames decoded again from the sources."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..manifests.contents import content_of
from ..manifests.entry import Entry
from ..manifests.etags import etags
from ..manifests.matching import Library
from ..pipeline.errors import VideoError
from ..pipeline.video.reader import Pixels
from ..pipeline.video.sources import Renumbered, open_video
from ..pipeline.video.timeline import FOLDER_FPS
from ..store.format.files import Url
from ..store.format.spec import Source
from ..store.reader import Record, Store
from ..store.viewer.page import COUNT, write_page


def view(
    store: Url, out: Url, ids: Sequence[str] = (), videos: Url | None = None, count: int = COUNT
) -> list[str]:
    """Write the page for `ids`, or for a sample of `count` videos, and return the ids shown.

    `videos` is a folder under which sources that have moved are looked for by name.
    """
    opened = Store(store)
    library = Library(os.fspath(videos)) if videos else None

    def frames(id: str, source: Source, numbers: Sequence[int]) -> Iterator[tuple[int, Pixels]]:
        if path := _locate(opened[id], library):
            with suppress(VideoError):  # The page then gets too few frames, and says so.
                yield from _decode(opened[id], path, numbers)

    return write_page(opened, out, ids, frames, count)


def _locate(record: Record, library: Library | None) -> str | None:
    """The stored path, or a file of that name in the library, if it is the record's footage."""
    source, known = record.source, record.fingerprint
    if etags([Entry(record.id, *source[:4])])[0][0] == known.etag:
        return source.path
    with suppress(ValueError):
        if known.content and content_of(source.path) == known.content:
            return source.path
    with suppress(ValueError):
        # Format 1 kept no hashes. There a copy is told only by its frames, in `_decode`.
        if (found := library and library.find(source.path)) and known.content in (
            0,
            content_of(found),
        ):
            return found
    return None


def _decode(record: Record, path: str, numbers: Sequence[int]) -> Iterator[tuple[int, Pixels]]:
    """The frames, if the file has the size and the length of the one that was extracted."""
    source, size = record.source, tuple(record["frames/size"].tolist())
    fps = record.store.stages["frames"].settings.get("folder_fps", FOLDER_FPS)
    with open_video(path, source.start, source.end, folder_fps=fps) as reader:
        while reader.size == size:
            with suppress(Renumbered):
                if len(reader.numbers) != source.frames:
                    # Extraction may have corrected a wrong index, as only decoding can.
                    for _ in reader.walk():
                        pass
                if len(reader.numbers) == source.frames and np.isin(numbers, reader.numbers).all():
                    yield from reader.frames(numbers)
                return
