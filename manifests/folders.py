"""Finding the videos, still images and folders of frames under a folder."""

# os.path on strings is several times faster than Path over a million files.
# ruff: noqa: PTH113

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from os.path import realpath

from ..names import MEDIA_SUFFIXES
from . import sidecars
from .entry import Entry
from .errors import ManifestError
from .locations import filesystem, is_url, name_of, reaching
from .series import Verdict
from .survey import Folder, survey

_CLUTTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "lost+found", "node_modules"}
_STORE_MARK = "zarr.json"
_LISTED = 6  # kinds of file that were passed over


@dataclass
class Census:
    """What folders were found to hold."""

    videos: int = 0
    stills: int = 0
    frame_folders: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)  # by a plural, such as ".txt files"

    def lines(self) -> list[str]:
        counts = {
            "video{}": self.videos,
            "still{}": self.stills,
            "folder{} of frames": self.frame_folders,
        }
        found = [f"{n:,} {kind.format('s' * (n != 1))}" for kind, n in counts.items() if n]
        kinds = (+self.passed_over).most_common()
        if rest := sum(n for _, n in kinds[_LISTED + 1 :]):
            kinds[_LISTED:] = [("other files", rest + kinds[_LISTED][1])]
        passed = ", ".join(f"{n:,} {re.sub('(?<=file)s', 's' * (n != 1), k)}" for k, n in kinds)
        return [", ".join(found)] * bool(found) + [f"Passed over: {passed}"] * bool(passed)


def stem_of(location: str) -> str:
    """The file's name without its extension. A folder such as `take.2` keeps its whole name."""
    name = name_of(location)
    stem, _, suffix = name.rpartition(".")
    is_file = stem and (f".{suffix.lower()}" in MEDIA_SUFFIXES or os.path.isfile(location))
    return stem if is_file else name


def find_media(
    folder: str, census: Census | None = None, *, everything: bool = False
) -> Iterator[Entry]:
    """Everything to extract under `folder`. An id is the path below it, without the extension.

    `everything` is for a list to choose from: it adds sidecars, and both readings of a folder that
    could be frames or photos. Without it such a folder is a ManifestError.
    """
    census = census or Census()
    with reaching(folder), warnings.catch_warnings(action="ignore"):  # Pillow's, of odd images
        walk = _walk_url(folder) if is_url(folder) else _walk(folder, "", (realpath(folder),))
        folders = survey(folder, walk, everything)
    for each in folders:
        is_frames = each.verdict is Verdict.FRAMES
        if each.verdict in (Verdict.UNSURE, Verdict.SEVERAL) and not everything:
            raise ManifestError(_doubt(each))
        if is_frames or (everything and each.verdict in (Verdict.UNSURE, Verdict.UNRELATED)):
            yield Entry(each.below.rstrip("/") or name_of(folder), each.path)
        stills = [] if is_frames else each.images
        census.videos += len(each.videos)
        census.stills += len(stills)
        census.frame_folders += is_frames
        if each.posters:
            census.passed_over[sidecars.POSTERS] += len(each.posters)
        if is_frames:
            census.passed_over["flow, mask or other images beside frames"] += each.extras
        for kind, count in each.passed_over.items():
            census.passed_over[kind] += count
        for name in sorted([*each.videos, *stills, *each.posters * everything]):
            yield Entry(each.below + name.rpartition(".")[0], f"{each.path}/{name}")


def _doubt(folder: Folder) -> str:
    what = (
        "its images are not all frames of one video: give each video a folder of its own"
        if folder.verdict is Verdict.SEVERAL
        else "its numbered images could be one video's frames or separate photos: for a video, list"
        " the folder in a manifest"
    )
    return f"{folder.path}: {what}. For stills, list the images in a manifest, a path a line"


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def _walk(root: str, below: str, parents: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each folder's path below `root`, with a closing slash, and its files. Follows links.

    `parents` are the real paths of the folders that lead here, and of this one.
    """
    folder = f"{root}/{below}"
    files: list[str] = []
    folders: list[tuple[str, bool]] = []
    with reaching(folder), os.scandir(folder) as children:
        for child in children:
            if child.is_dir():
                folders.append((child.name, child.is_symlink()))
            elif child.name == _STORE_MARK:
                return
            else:
                files.append(child.name)
    yield below, files
    for name, is_link in sorted(folders):
        real = realpath(folder + name) if is_link else f"{parents[-1]}/{name}"
        if not (_is_clutter(name) or real in parents):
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
