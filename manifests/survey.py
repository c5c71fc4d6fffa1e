"""Sorting out the files below a folder: videos, stills, frames, and what accompanies them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from ..names import IMAGE_SUFFIXES, NAMELESS, VIDEO_SUFFIXES
from . import sidecars
from .locations import map_files
from .series import Verdict, in_order, rhythm, series_in

_CAMERA_NAME = re.compile(r"[A-Z_][A-Z0-9_]{3}\d{4}\.\w+")  # IMG_0001.JPG, DSC00001.JPG
_ANIMATIONS = (".gif", ".apng")
_LONG = 8  # images of one series among others, from which it is looked at
_MANY = 256  # names in a row, which show whether a large folder has any series
_HABIT = 20  # folders of frames that are named alike, after which more are expected


@dataclass(slots=True)
class Folder:
    """The files of one folder, sorted out."""

    below: str  # with a closing slash
    path: str
    videos: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)  # none are kept of frames
    posters: list[str] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    verdict: Verdict = Verdict.PHOTOS
    habit: tuple[int, str] | None = None  # its depth and its first frame's name
    extras: int = 0  # images that are not of its series


def survey(root: str, walk: Iterable[tuple[str, list[str]]], everything: bool) -> list[Folder]:
    """`walk` gives each folder's path below `root` and its files. See `find_media`."""
    found = (_sort_out(root, below, names) for below, names in walk)
    folders: list[Folder] = []
    aside = []
    tally: Counter[tuple[object, Verdict]] = Counter()
    while block := list(islice(found, min(max(2 * _HABIT, len(folders)), 512))):
        folders += block
        pictured = [each for each in block if each.images]
        aside += [each for each in pictured if sidecars.kind_of_folder(each.below)]
        pictured = [each for each in pictured if not sidecars.kind_of_folder(each.below)]
        map_files(partial(_look_into, tally=tally), pictured)
        tally.update((each.habit, each.verdict) for each in pictured)
    if not everything:
        _drop_sidecar_folders(folders, aside)
    map_files(partial(_look_into, tally=tally), [each for each in aside if each.images])
    for each in folders:
        if each.habit:
            _follow_siblings(each, tally)
    _drop_posters_of_frames(folders)
    return folders


def _sort_out(root: str, below: str, names: list[str]) -> Folder:
    folder = Folder(below, f"{root}/{below}".rstrip("/"))
    animations = []
    for name in names:
        at = name.rfind(".")
        suffix = name[at:].lower() if at > 0 else ""
        if name[0] == ".":
            continue
        if suffix in VIDEO_SUFFIXES:
            folder.videos.append(name)
            if suffix in _ANIMATIONS:
                animations.append(name)
        elif suffix in IMAGE_SUFFIXES:
            folder.images.append(name)
        else:
            is_plain = suffix[1:].isalnum() and len(suffix) < 10
            folder.passed_over[f"{suffix} files" if is_plain else "files with no extension"] += 1
    if folder.videos and (folder.images or 0 < len(animations) < len(folder.videos)):
        films = {name.rpartition(".")[0] for name in set(folder.videos).difference(animations)}
        _set_posters_aside(folder, animations if films else [], films)
        _set_posters_aside(folder, folder.images, {n.rpartition(".")[0] for n in folder.videos})
    return folder


def _set_posters_aside(folder: Folder, names: list[str], videos: set[str]) -> None:
    if posters := {name for name in names if sidecars.is_poster(name.rpartition(".")[0], videos)}:
        folder.posters += posters
        folder.videos = [name for name in folder.videos if name not in posters]
        folder.images = [name for name in folder.images if name not in posters]


def _look_into(folder: Folder, tally: Counter[tuple[object, Verdict]]) -> None:
    """Decide whether the images are frames: by their names, and then by their pixels."""
    images = folder.images
    if all(map(sidecars.is_flow, images)):
        folder.passed_over[sidecars.MAPS] += len(images)
        folder.images = []
        return
    images.sort()
    if _CAMERA_NAME.fullmatch(images[0]):
        return
    middle = len(images) // 2
    if middle > _MANY and len(series_in(images[middle : middle + _MANY])[0]) < _LONG:
        return
    first, *others = series_in(images)
    if len(first) < (_LONG if others else 2) or not re.search(r"\d", first[0].rpartition(".")[0]):
        return
    from .likeness import judge

    first = in_order(first)
    folder.habit, folder.extras = (folder.below.count("/"), first[0]), len(images) - len(first)
    even, restarts = rhythm(first)
    expected = tally[folder.habit, Verdict.FRAMES] >= _HABIT
    folder.verdict = judge([f"{folder.path}/{name}" for name in first], even, restarts, expected)
    if others:
        is_video = folder.verdict in (Verdict.FRAMES, Verdict.SEVERAL)
        folder.verdict = Verdict.SEVERAL if is_video else Verdict.PHOTOS
    elif folder.verdict is Verdict.FRAMES:
        folder.images = []


def _follow_siblings(folder: Folder, tally: Counter[tuple[object, Verdict]]) -> None:
    """Among folders that are named alike and nearly all of one kind, a doubtful one is too."""
    frames, photos = tally[folder.habit, Verdict.FRAMES], tally[folder.habit, Verdict.UNRELATED]
    if folder.verdict is Verdict.UNSURE and max(frames, photos) >= max(3, 9 * min(frames, photos)):
        folder.verdict = Verdict.FRAMES if frames > photos else Verdict.UNRELATED
    elif folder.verdict is Verdict.UNRELATED and frames >= max(_HABIT, 3 * photos):
        folder.verdict = Verdict.UNSURE  # perhaps a slide show


def _drop_sidecar_folders(folders: list[Folder], aside: list[Folder]) -> None:
    """Pass over the images in `thumbnails/` or `flow/` whose videos are in the corpus."""
    if not aside:
        return
    videos = {name.rpartition(".")[0] for each in folders for name in each.videos}
    videos |= {
        sidecars.subject_of(each.below)
        for each in folders
        if each.verdict in (Verdict.FRAMES, Verdict.UNSURE)
    }
    for each in aside:
        images, whole = each.images, sidecars.subject_of(each.below) in videos
        each.images = [
            name
            for name in images
            if not (whole or sidecars.is_poster(name.rpartition(".")[0], videos))
        ]
        kind = sidecars.kind_of_folder(each.below) or ""
        each.passed_over[kind] += len(images) - len(each.images)


def _drop_posters_of_frames(folders: list[Folder]) -> None:
    """`clip.jpg` beside `clip/`, or `clip/poster.jpg` beside `clip/frames/`."""
    inside = defaultdict(set)
    for each in folders:
        if each.verdict is Verdict.FRAMES and each.below:
            parts = each.below.split("/")[:-1]
            for depth in range(len(parts) - 1 - bool(NAMELESS.fullmatch(parts[-1])), len(parts)):
                inside["".join(f"{part}/" for part in parts[:depth])].add(parts[depth])
    for each in folders:
        if each.below in inside:
            _set_posters_aside(each, each.images, inside[each.below])
