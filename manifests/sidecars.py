"""Images that accompany a video and are no part of the corpus, known by their names."""

import re
from collections.abc import Container

from ..names import NAMELESS, split_suffix
from .series import MAP, POSTER

POSTERS, MAPS = "thumbnails and posters", "flow, depth and mask images"

_ENDING = re.compile(rf"(?:[-_. ]+(?:{POSTER})[-_ ]?\d*|\.\d{{1,2}})$", re.IGNORECASE)
_OF_FOLDER = re.compile(rf"(?:{POSTER}|folder|logo)[-_ ]?\d*", re.IGNORECASE)
_FOLDERS = {
    POSTERS: re.compile(POSTER, re.IGNORECASE),
    MAPS: re.compile(rf"(?:(?:tvl1|optical)[-_])?(?:{MAP})(?:[-_][xyuv])?", re.IGNORECASE),
}
_FLOW = re.compile(r"(?:.*[-_])?flow[-_]?[xyuv][-_]?\d+\.\w+", re.IGNORECASE)


def owner_of(stem: str) -> str:
    """The video that an image would go with: `a` for `a`, `a.mp4`, `a-poster` and `a.0`."""
    return split_suffix(_ENDING.sub("", stem))[0]


def is_poster(stem: str, videos: Container[str]) -> bool:
    """Whether an image goes with one of the videos of its folder, or with them all."""
    return stem in videos or owner_of(stem) in videos or bool(_OF_FOLDER.fullmatch(stem))


def is_flow(name: str) -> bool:
    return bool(_FLOW.fullmatch(name))


def kind_of_folder(below: str) -> str | None:
    """What a folder such as `thumbnails/` or `flow/u/clip/` would hold, were its videos there."""
    parts = below.split("/")
    return next((k for k, word in _FOLDERS.items() if any(map(word.fullmatch, parts))), None)


def subject_of(id: str) -> str:
    """The innermost name that is a video's own: `bear` for `bear/rgb` and for `masks/bear`."""
    for part in reversed(id.split("/")):
        if part and not (NAMELESS.fullmatch(part) or kind_of_folder(part) or part in "xyuv"):
            return part
    return ""
