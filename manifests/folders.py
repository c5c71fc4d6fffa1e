"""Finding the videos, still images and folders of frames under a folder."""

# os.path on strings is several times faster than Path over a million files.
# ruff: noqa: PTH110, PTH113

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from ..names import IMAGE_SUFFIXES, MEDIA_SUFFIXES
from .entry import Entry
from .locations import filesystem, is_url, name_of, names_in, open_bytes, reaching, suffix_of

_CLUTTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "lost+found", "node_modules"}
_STORE_MARK = "zarr.json"
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)", re.DOTALL)
_CAMERA_NAME = re.compile(r"[A-Z_][A-Z0-9_]{3}\d{4}\.\w+")  # IMG_0001.JPG, DSC00001.JPG
_EXIF_MAKE = 0x010F


def stem_of(location: str) -> str:
    """The file's name without its extension. A folder such as `take.2` keeps its whole name."""
    name = name_of(location)
    stem, _, suffix = name.rpartition(".")
    is_file = stem and (f".{suffix.lower()}" in MEDIA_SUFFIXES or os.path.isfile(location))
    return stem if is_file else name


def find_media(folder: str) -> Iterator[Entry]:
    """Everything to extract under `folder`. An id is the path below it, without the extension."""
    with reaching(folder):
        for below, names in _walk_url(folder) if is_url(folder) else _walk(folder, "", ()):
            here = f"{folder}/{below}".rstrip("/")
            media = sorted(n for n in names if n[0] != "." and suffix_of(n) in MEDIA_SUFFIXES)
            if _are_frames(here, media):
                yield Entry(below.rstrip("/") or name_of(folder), here)
            else:
                for name in media:
                    yield Entry(below + name.rpartition(".")[0], f"{here}/{name}")


def frame_files(folder: str) -> list[str]:
    """The images of a folder of frames, as paths or URLs, in the order of their numbers."""
    names = [n for n in names_in(folder) if n[0] != "." and suffix_of(n) in IMAGE_SUFFIXES]
    names.sort(key=lambda n: [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", n)])
    return [f"{folder}/{name}" for name in names]


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def _walk(root: str, below: str, parents: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each folder's path below `root`, with a closing slash, and its files. Follows links."""
    folder = f"{root}/{below}"
    real = os.path.realpath(folder)
    if real in parents or os.path.exists(folder + _STORE_MARK):
        return
    files: list[str] = []
    folders: list[str] = []
    with reaching(folder), os.scandir(folder) as children:
        for child in children:
            (folders if child.is_dir() else files).append(child.name)
    yield below, files
    for name in sorted(folders):
        if not _is_clutter(name):
            yield from _walk(root, f"{below}{name}/", (*parents, real))


def _walk_url(root: str) -> Iterator[tuple[str, list[str]]]:
    """As `_walk`, from one flat listing: an object store charges a request for each folder."""
    system, path = filesystem(root)
    folders = defaultdict(list)
    for file in system.find(path):
        *parts, name = file[len(path) :].lstrip("/").split("/")
        if name and not any(map(_is_clutter, parts)):
            folders["".join(f"{part}/" for part in parts)].append(name)
    stores = tuple(below for below, names in folders.items() if _STORE_MARK in names)
    for below in sorted(folders, key=lambda below: below.split("/")):
        if not below.startswith(stores):
            yield below, folders[below]


def _are_frames(folder: str, names: list[str]) -> bool:
    """Whether these files are one video: evenly numbered images of one size, and not photos."""
    if len(names) < 2 or _CAMERA_NAME.fullmatch(names[0]):
        return False
    numbers, patterns = [], set()
    for name in names:
        match = _NUMBERED.fullmatch(name)
        if not match or suffix_of(name) not in IMAGE_SUFFIXES:
            return False
        numbers.append(int(match[2]))
        patterns.add((match[1], match[3]))
    steps = Counter(b - a for a, b in pairwise(sorted(numbers)))
    step, count = steps.most_common(1)[0]
    # A few frames may have been deleted, but two numbers alone are no evidence of a stride.
    even = count >= 0.75 * steps.total() and (step == 1 or count >= 3)
    return len(patterns) == 1 and even and _look_like_frames(folder, names)


def _look_like_frames(folder: str, names: list[str]) -> bool:
    from PIL import Image

    sizes = set()
    for name in {names[i * (len(names) - 1) // 4] for i in range(5)}:
        try:
            with open_bytes(f"{folder}/{name}") as file, Image.open(file) as image:
                if "exif" in image.info and _EXIF_MAKE in image.getexif():
                    return False
                sizes.add(image.size)
        except (OSError, ValueError, Image.DecompressionBombError):
            continue  # The decoder names a damaged image, and fails only its video.
    return len(sizes) <= 1
