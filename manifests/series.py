"""What the names of a folder's images say: which are one series of frames, and in what order."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum, auto
from itertools import pairwise
from statistics import median

from ..names import IMAGE_SUFFIXES, split_suffix
from .locations import names_in

POSTER = r"thumb(?:nail)?s?|posters?|covers?|previews?|fanart|backdrop|banner|storyboards?"
MAP = r"(?:optical)?flows?|flow[xyuv]|depths?|disparity|masks?|seg(?:mentation)?s?|annotations?"

_SIDECAR = re.compile(rf"(?<![a-z])(?:{POSTER}|{MAP}|folder|gt)(?![a-z])|^[xyuv]_#$", re.IGNORECASE)
_DIGITS = re.compile(r"(\d+)")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_FRACTION = re.compile(r"\d\.\d")
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_ENOUGH = 2000  # names that show a rhythm
_MOST_STRAYS = 3  # odd images beside a series, such as a contact sheet


class Verdict(Enum):
    """What a series of images is."""

    FRAMES = auto()
    UNSURE = auto()
    UNRELATED = auto()  # of one size, as frames would be
    PHOTOS = auto()  # of many sizes, or a camera's
    SEVERAL = auto()  # the frames of more than one video


def _shapes(names: Sequence[str]) -> list[bytes]:
    """Each name with zeros for its digits. A million names have few, and this is quick."""
    return os.fsencode("/".join(names)).translate(_ZEROS).split(b"/")


def series_in(images: Sequence[str]) -> list[list[str]]:
    """The images by pattern, the longest series first, less those that only accompany frames."""
    shapes, found = _shapes(images), defaultdict(list)
    # What the names of one series share: `img_#` for `img_00001.jpg`.
    patterns = {s: _NUMBER.sub("#", os.fsdecode(s).rpartition(".")[0]) for s in set(shapes)}
    for name, shape in zip(images, shapes, strict=False):
        found[patterns[shape]].append(name)
    if len(found) > 1:
        plain = {key: names for key, names in found.items() if not _SIDECAR.search(key)}
        if any(len(names) > 1 for names in plain.values()):
            found = defaultdict(list, plain)
    series = sorted(found.values(), key=lambda names: (-len(names), names[0]))
    strays = sum(map(len, series[1:]))
    if 0 < strays == len(series) - 1 <= min(_MOST_STRAYS, len(series[0]) / 4):
        series = series[:1]
    return [_without_masks(names) if len(names) > 1 else names for names in series]


def _without_masks(names: list[str]) -> list[str]:
    """A PNG beside the JPEG of the same name is its mask, or the same picture."""
    if len(masks := {name for name in names if name[-4:].lower() == ".png"}) in (0, len(names)):
        return names
    pictures = {name.rpartition(".")[0] for name in names if name not in masks}
    return [name for name in names if not (name in masks and name[:-4] in pictures)]


def in_order(names: Sequence[str]) -> list[str]:
    """By their numbers: 2 before 10, and the time 0.25 before 0.5."""
    if len(set(_shapes(names))) == 1:
        return sorted(names)
    if any(map(_FRACTION.search, names)):
        keys = {name: _key(name.rpartition(".")[0], _NUMBER, Decimal) for name in names}
        if len(set(keys.values())) == len(names):  # if 1.1 meets 1.10, they are no fractions
            return sorted(names, key=keys.__getitem__)
    return sorted(names, key=lambda name: _key(name, _DIGITS, int))


def _key(name: str, number: re.Pattern[str], kind: type) -> tuple[object, ...]:
    parts = number.split(name)
    parts[1::2] = map(kind, parts[1::2])
    return tuple(parts)


def rhythm(names: Sequence[str]) -> tuple[bool, list[int]]:
    """Whether an ordered series counts evenly, and the places at which it counts afresh."""
    numbers = [_NUMBER.findall(name.rpartition(".")[0]) for name in names[:_ENOUGH]]
    last = max((i for i, first in enumerate(numbers[0]) if _varies(numbers, i, first)), default=0)
    steps = [b - a for a, b in pairwise(Decimal(each[last]) for each in numbers)]
    usual = median(steps)
    # A few frames may have been deleted, and clocks jitter. Two numbers alone prove no stride.
    count = sum(4 * abs(step - usual) < usual for step in steps)
    even = count >= 0.75 * len(steps) and (usual == 1 or count >= 3)
    return even, [place for place, step in enumerate(steps, 1) if step < 0]


def _varies(numbers: list[list[str]], field: int, first: str) -> bool:
    return any(each[field] != first for each in numbers)


def frame_files(folder: str) -> list[str]:
    """The frames in a folder, as paths or URLs, in the order of their numbers."""
    images = [n for n in names_in(folder) if n[0] != "." and split_suffix(n)[1] in IMAGE_SUFFIXES]
    frames = [name for names in series_in(images) for name in names]
    return [f"{folder}/{name}" for name in in_order(frames)]
