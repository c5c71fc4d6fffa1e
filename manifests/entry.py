"""One video of a corpus."""

from typing import NamedTuple


class Entry(NamedTuple):
    """`path` and `boxes` are absolute paths or fsspec URLs; `start` and `end` are seconds.

    `path` is a video, a still image or a folder of numbered frames, and may not exist.
    """

    id: str
    path: str
    start: float | None = None
    end: float | None = None
    boxes: str | None = None
