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
from ..maintenance.summary import contents_of, survey
from ..reader import Store
from ..search.hits import Hits
from .overview import choose, overview
from .pictures import PALETTE, Decoder
from .sampled import Json
from .video import describe

COUNT = 24  # videos shown when none are named
MOST_VIDEOS = 300  # at about a megabyte each, what a browser still opens
_MARK = b'<meta name="generator" content="vidgraph">'
_SCRIPTS = "dom", "state", "filter", "corpus", "frame", "layout", "graph", "timeline", "page"


def write_page(
    store: Store,
    out: Url,
    decode: Decoder,
    ids: Sequence[str] = (),
    count: int = COUNT,
    hits: Hits | None = None,
) -> list[str]:
    """Write the page for search `hits`, `ids` or a sample of `count`, and return the ids shown.

    It replaces an earlier page, and no other file.
    """
    ids = list(dict.fromkeys(ids if hits is None else (hit.id for hit in hits)))
    is_sample = hits is None and not ids
    if (min(count, len(store)) if is_sample else len(hits or ids)) > MOST_VIDEOS:
        raise StoreError(f"a page shows at most {MOST_VIDEOS} videos or hits: write several pages")
    parent, name = os.path.split(out)
    folder, head = folder_at(parent), np.zeros(512, np.uint8)
    with suppress(FileNotFoundError):
        if folder.read_into(name, 0, head) and _MARK not in head.tobytes():
            raise StoreError(f"{out} exists and is not a vidgraph page: choose another name")

    surveyed = survey(store)
    try:
        records = [store[id] for id in (choose(store, surveyed, count) if is_sample else ids)]
    except KeyError as error:
        raise StoreError(str(error)) from None
    videos = [describe(r, decode, [hit for hit in hits or () if hit.id == r.id]) for r in records]
    data = {
        "corpus": overview(store, surveyed, {r.id: contents_of(r) for r in records}),
        "videos": videos,
        "search": None if hits is None else _search(hits, videos),
        "palette": PALETTE,
    }
    assets = files(__package__)
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        style=(assets / "page.css").read_text("utf-8"),
        script="\n".join((assets / f"{script}.js").read_text("utf-8") for script in _SCRIPTS),
        # With no "<", no user's text can close the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    folder.publish(name, [page.encode()])
    return [record.id for record in records]


def _search(hits: Hits, videos: list[Json]) -> Json:
    frames = {video["id"]: iter(video.pop("hits")) for video in videos}
    return {
        "query": hits.query,
        "hits": [
            {"id": hit.id, "frame": next(frames[hit.id]), "text": hit.text}
            | {name: float(getattr(hit, name)) for name in ("start", "end", "score")}
            for hit in hits
        ],
    }
