"""Telling frames from photos, by whether neighbouring images show one scene."""

import random
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from ..names import PILLOW_FORMATS
from .locations import open_bytes
from .series import Verdict

_SIDE = 32  # pixels of the thumbnails that are compared
_PAIRS, _GLANCE = 32, 3  # of neighbours: at most, and for a first look
_FEW = 7  # pairs, below which one order of the images proves little
# Correlations of edges. Unrelated photos give 0, aligned faces and product shots up to 0.5.
_CERTAIN, _ALIKE, _RELATED = 0.8, 0.55, 0.15
_STRIKING = 0.3  # above the usual correlation
_BLANK = 2  # levels between the darkest and the brightest of an image of one colour


class _Look(NamedTuple):
    size: tuple[int, int]
    is_photo: bool
    colours: NDArray[np.float32]
    edges: NDArray[np.float32]  # of length 1, or 0 if the image is blank


def judge(files: Sequence[str], even: bool, restarts: Sequence[int], expected: bool) -> Verdict:
    """What these images are, in this order. The count starts again at each of `restarts`.

    `even` numbers speak for frames where pixels say nothing. Frames that are `expected`, as their
    like have been frames, need to show little.
    """
    look = cache(lambda place: _look(files[place]))

    def pair(place: int) -> list[tuple[int, _Look, _Look]]:
        before, after = look(place - 1), look(place)
        return [(place, before, after)] if before and after else []

    def likeness(pairs: list[tuple[int, _Look, _Look]]) -> list[float]:
        return [_likeness(before, after, even) for _, before, after in pairs]

    places = random.Random(0).sample(range(1, len(files)), min(len(files) - 1, 2 * _PAIRS))
    pairs: list[tuple[int, _Look, _Look]] = []
    verdict, resized = None, 0
    for place in sorted(places, key=set(restarts).__contains__)[:_PAIRS]:
        for _, before, after in (found := pair(place)):
            resized += before.size != after.size
            if before.is_photo or (resized > 1 + len(pairs) // 4) or resized == len(places):
                return Verdict.PHOTOS
        pairs += found
        if not resized and (
            (expected and max(likeness(found), default=0) > _RELATED)
            or (len(pairs) == _GLANCE and min(likeness(pairs)) > _CERTAIN)
        ):
            verdict = Verdict.FRAMES
            break
    if not pairs:  # the decoder names a damaged image, and fails only its video
        return Verdict.FRAMES if even else Verdict.PHOTOS
    verdict = verdict or _weigh(likeness(pairs), _closeness(pairs))
    if verdict is Verdict.FRAMES and restarts:
        across = [each for place in restarts[:: len(restarts) // 8 + 1] for each in pair(place)]
        if across and np.median(likeness(across)) < np.median(likeness(pairs)) / 2:
            return Verdict.SEVERAL
    return Verdict.PHOTOS if verdict is not Verdict.FRAMES and not even else verdict


def _weigh(likenesses: list[float], closeness: float | None) -> Verdict:
    alike, pairs = float(np.median(likenesses)), len(likenesses)
    spread = (12 * pairs) ** -0.5  # of `closeness`, were the order random
    if closeness is None:
        is_ordered, is_random = False, True
    else:
        is_ordered = closeness > min(max(0.7, 0.5 + 3.2 * spread), 0.93)
        is_random = closeness < max(0.64, 0.5 + 2.2 * spread)
    if is_ordered or alike > (_ALIKE if pairs < _FEW or not is_random else _CERTAIN):
        return Verdict.FRAMES
    # A short video at a low rate shows no order, but neighbours within a shot stand out.
    striking = sum(each > alike + _STRIKING for each in likenesses)
    within_shots = pairs < _PAIRS and striking > pairs / 16
    if is_random and not within_shots and alike < (_RELATED if pairs < _FEW else _ALIKE):
        return Verdict.UNRELATED
    return Verdict.UNSURE


def _likeness(before: _Look, after: _Look, even: bool) -> float:
    if before.edges.any() or after.edges.any():
        return float(before.edges @ after.edges)
    return float(even and np.abs(before.colours - after.colours).mean() < 24)


def _closeness(pairs: list[tuple[int, _Look, _Look]]) -> float | None:
    """How often an image is nearer to its neighbour than to one further off: a half, by chance."""
    places, befores, afters = zip(*pairs, strict=True)
    far = np.abs(np.subtract.outer(places, places) - 1) > 1
    if far.sum() < 4:
        return None
    first, second = (np.array([each.colours for each in side]) for side in (befores, afters))
    distances = np.abs(first[:, None] - second).mean(2)
    near = distances.diagonal()
    wins = np.sign(distances - near[:, None]) + np.sign(distances - near)
    return float(wins[far].mean() / 4 + 0.5)


def _look(location: str) -> _Look | None:
    """None if the image cannot be read."""
    try:
        with open_bytes(location) as file, Image.open(file, formats=PILLOW_FORMATS) as image:
            size = image.size
            is_photo = "exif" in image.info and ExifTags.Base.Make in image.getexif()
            image.draft("RGB", (_SIDE, _SIDE))
            small = image.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError):
        return None
    pixels = np.asarray(small, np.float32)
    grey = pixels.mean(2)
    edges = np.concatenate([np.diff(grey, axis=0).ravel(), np.diff(grey, axis=1).ravel()])
    # The root keeps a frame or a border, which photos may share, from outweighing the rest.
    edges = np.sign(edges) * np.sqrt(np.abs(edges)) * (np.ptp(grey) > _BLANK)
    return _Look(size, is_photo, pixels[::2, ::2].ravel(), edges / (np.linalg.norm(edges) or 1))
