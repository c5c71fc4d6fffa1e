"""`vidgraph view`: the page of a store, with frames decoded again from the sources."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..manifests.matching import Library
from ..pipeline.errors import VideoError
from ..pipeline.read_frames import stored_frames
from ..pipeline.video.reader import Pixels
from ..store.format.files import Url
from ..store.format.spec import Source
from ..store.reader import Store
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
        with suppress(VideoError):  # The page then gets too few frames, and says so.
            yield from stored_frames(opened[id], numbers, library)

    return write_page(opened, out, ids, frames, count)
