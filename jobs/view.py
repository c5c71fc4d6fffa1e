"""`vidgraph view` and notebooks' displays, with frames decoded again from the sources."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..manifests.matching import Library
from ..pipeline.read_frames import stored_frames
from ..store.format.files import Url
from ..store.matcher import match_ids
from ..store.reader import Record, Store
from ..store.search.hits import Hits
from ..store.viewer import notebook
from ..store.viewer.page import COUNT, write_page


def view(
    store: Url | Store,
    out: Url,
    ids: Sequence[str] = (),
    videos: Url | None = None,
    count: int = COUNT,
    *,
    hits: Hits | None = None,
) -> list[str]:
    """Write the page for search `hits`, `ids` or a sample of `count`, and return the ids shown.

    `videos` is a folder under which sources that have moved are looked for by name.
    """
    opened = store if isinstance(store, Store) else Store(store)
    library = Library(os.fspath(videos)) if videos else None
    ids = match_ids(opened, ids)
    return write_page(opened, out, partial(stored_frames, library=library), ids, count, hits)


def to_html(shown: Any) -> str:
    """A store, a video, search hits or a data set, as a notebook shows it."""
    if isinstance(shown, Store):
        return notebook.store_html(shown)
    if isinstance(shown, Record):
        return notebook.video_html(shown, stored_frames)
    if isinstance(shown, Hits):
        return notebook.hits_html(shown, stored_frames)
    return notebook.dataset_html(shown)
