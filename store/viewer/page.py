"""Writing the page: the data, the style and the scripts in one file."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from string import Template

import numpy as np

from ..errors import StoreError
from ..format.files import Url, folder_at
from ..reader import Store
from .overview import choose, overview, survey, terms
from .video import FrameSupplier, describe

COUNT = 24  # videos shown when none are named
MOST_VIDEOS = 300  # at about a megabyte each, what a browser still opens
_MARK = b'<meta name="generator" content="vidgraph">'
_SCRIPTS = ("dom.js", "frame.js", "graph.js", "timeline.js", "corpus.js", "page.js")


def write_page(
    url: Url | Store,
    out: Url,
    ids: Sequence[str] = (),
    frames: FrameSupplier = lambda id, source, numbers: None,
    count: int = COUNT,
) -> list[str]:
    """Write the page for `ids`, or for a sample of `count` videos, and return the ids shown.

    It replaces an earlier page, and no other file.
    """
    store = url if isinstance(url, Store) else Store(url)
    ids = list(dict.fromkeys(ids))
    try:
        records = [store[id] for id in ids]
        for record in records:
            record.shape("frames/index")
    except KeyError as error:
        raise StoreError(error.args[0]) from None
    if (len(ids) or min(count, len(store))) > MOST_VIDEOS:
        raise StoreError(f"a page shows at most {MOST_VIDEOS} videos: write several pages")
    parent, name = os.path.split(out)
    folder, head = folder_at(parent), np.zeros(512, np.uint8)
    with suppress(FileNotFoundError):
        if folder.read_into(name, 0, head) and _MARK not in head.tobytes():
            raise StoreError(f"{out} exists and is not a vidgraph page: choose another name")

    surveyed = survey(store)
    records = records or [store[id] for id in choose(surveyed, count)]
    videos = [describe(record, frames) | terms(record) for record in records]
    data = json.dumps(
        {"corpus": overview(store, surveyed), "videos": videos}, separators=(",", ":")
    )
    assets = files(__package__)
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        style=(assets / "page.css").read_text("utf-8"),
        script="\n".join((assets / script).read_text("utf-8") for script in _SCRIPTS),
        data=data.replace("<", "\\u003c"),  # No id can then close the element that holds it.
    )
    folder.publish(name, [page.encode()])
    return [record.id for record in records]
