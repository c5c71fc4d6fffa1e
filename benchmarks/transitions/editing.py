"""Programmes to learn from: filmed shots, joined in every way, under captions and logos."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from vidgraph.extractors.shots.alignment import Floats

from ..quality.edits import Frames, wipe_order
from .filming import between, defocus, film, graphic, outline, ramp, scenery

JOINS = {"cut": 0.36, "dissolve": 0.38, "wipe": 0.13, "logo": 0.04, "fade": 0.05, "burst": 0.04}
RATES = {25: 0.36, 30: 0.33, 15: 0.07, 10: 0.05, 50: 0.05, 6: 0.06, 3: 0.08}
LENGTH = 512  # frames


class Programme(NamedTuple):
    frames: Frames
    place: NDArray[np.float64]  # (n,) the shot's number; 2.5 is halfway from shot 2 to shot 3
    rate: float


def _pick(chances: dict[Any, float], rng: Generator) -> Any:
    return rng.choice(list(chances), p=list(chances.values()))


def _overlap(join: str, rate: float, rng: Generator) -> int:
    """How many frames a join takes."""
    seconds = between(0.04, 0.3, rng) if rng.random() < 0.12 else between(0.2, 3.2, rng)
    if join == "dissolve":
        return round(seconds * rate)
    frames = round(min(seconds, rng.uniform(0.5, 2)) * rate)
    return frames if join != "cut" and frames > 2 else 0


def _joined(old: Floats, new: Floats, join: str, steps: NDArray, rng: Generator) -> Floats:
    """The overlap of two shots, at (n,) `steps` between 0 and 1."""
    eased = steps + rng.choice([0, 0, 0.5, 1]) * (steps * steps * (3 - 2 * steps) - steps)
    share = eased[:, None, None, None].astype(np.float32)
    peak = 1 - abs(2 * share - 1)
    if join == "wipe":
        soft = between(0.01, 0.4, rng)
        order = wipe_order(*old.shape[1:3], rng)[..., None].astype(np.float32)
        front = share * (1 + soft) - order
        mix = old + (front / soft).clip(0, 1) * (new - old)
        edged = abs(front - soft / 2) < between(0.01, 0.1, rng) * (rng.random() < 0.3)
        return np.where(edged, rng.uniform(0, 255, 3).astype(np.float32), mix)
    if join == "logo":  # flies past or at the viewer, and hides a cut
        path = np.zeros((len(steps), 5))
        if rng.random() < 0.5:
            path[:, 0], path[:, 2] = (
                (steps - 0.5) * rng.choice([-1.4, 1.4]),
                rng.uniform(-1.2, -0.6),
            )
        else:
            path[:, 2] = 2.5 - 3.7 * peak.ravel() ** 0.7
        under = old + ((share - 0.5) * 6 + 0.5).clip(0, 1) * (new - old)
        return under + outline(path, rng) * (scenery(graphic(rng), steps, rng) - under)
    if join == "fade":
        colour = int(rng.choice([0, 0, 16, 255]))
        depth = (peak * rng.uniform(0.9, 1.4)).clip(0, 1)
        return np.where(share < 0.5, old, new) * (1 - depth) + colour * depth
    power = float(rng.choice([1, 1, 1, 2]))  # some editors mix light, not grey levels
    mix = (old**power * (1 - share) + new**power * share) ** (1 / power)
    if join == "burst":
        return (mix * (1 + peak * rng.uniform(0, 2)) + peak * rng.uniform(0, 160)).clip(0, 255)
    return defocus(mix, peak.ravel() * rng.uniform(0, 3)) if rng.random() < 0.07 else mix


def _graded(shot: Frames, last: Frames | None, rng: Generator) -> Frames:
    """In other colours: often those of the last shot, as in one match or one room."""
    mean = shot[::8].mean((0, 1, 2))
    mixing = np.eye(3) + rng.uniform(-0.5, 0.9) * (1 / 3 - np.eye(3)) + rng.normal(0, 0.05, (3, 3))
    if (kind := rng.random()) < 0.22 and last is not None:
        contrast, level = min((last.std() + 8) / (shot[::8].std() + 3), 2), last.mean((0, 1))
    elif kind < 0.55:
        contrast = rng.uniform(0.3, 1.4)
        level = mean * between(0.4, 1.4, rng) * min(1, contrast + rng.random())
    else:
        contrast, level = 1, mean
    matrix = np.c_[contrast * mixing, level - contrast * mixing @ mean]
    return cv2.transform(shot.reshape(-1, *shot.shape[2:]), matrix).reshape(shot.shape)


def _captioned(frames: Frames, times: NDArray, rng: Generator) -> None:
    """Lay on logos, captions, insets and bars, which pay no heed to the cuts beneath them."""
    height, width = frames.shape[1:3]
    for _ in range(rng.choice([0, 0, 1, 2, 4, 6])):
        tall, wide = (rng.integers(3, 13), rng.integers(6, 65)) if rng.random() < 0.88 else (22, 28)
        top, left = rng.choice([2, height - tall - 2]), rng.integers(width - wide + 1)
        card = scenery(graphic(rng), times[:1], rng)[0, 12 : 12 + tall, :wide]
        shown = ramp(times, between(0.02, 1, rng), rng) - ramp(times, between(0.02, 1, rng), rng)
        shown = abs(shown) if rng.random() < 0.7 else np.ones(len(times))
        under = frames[:, top : top + tall, left : left + wide]
        opacity = (shown * rng.uniform(0.7, 1.2)).clip(0, 1).astype(np.float32)
        under[:] = under + opacity[:, None, None, None] * (card - under)
    if (bars := rng.random()) < 0.15:
        bar = rng.integers(3, 10)
        frames[:, :bar] = frames[:, -bar:] = rng.choice([0, 16])
    elif bars < 0.23:
        bar = rng.choice([8, 8, 21])
        frames[:, :, :bar] = frames[:, :, -bar:] = 0


class Studio:
    """Makes programmes from real single-shot `clips` and from `photos`: clips of one frame."""

    def __init__(self, clips: Sequence[Frames], photos: Sequence[Frames], seed: int) -> None:
        self._clips, self._photos, self._rng = clips, photos, np.random.default_rng(seed)
        self._clip = clips[0]
        # Filming is the slow part, so each shot is used a few times, in other company.
        self._filmed: dict[float, deque[Frames]] = defaultdict(lambda: deque(maxlen=150))

    def _shot(self, length: int, rate: float) -> Frames:
        rng, filmed = self._rng, self._filmed[rate]
        long_enough = [shot for shot in filmed if length <= len(shot) <= 3 * length + 20]
        if len(long_enough) > 5 and rng.random() < 0.55:
            shot = long_enough[rng.integers(len(long_enough))][:: rng.choice([-1, 1])]
            return shot[rng.integers(len(shot) - length + 1) :][:length, :, :: rng.choice([-1, 1])]
        if rng.random() > 0.06 or len(self._clip) == 1:  # otherwise another view of the same scene
            kind = rng.choice(3, p=[0.55, 0.36, 0.09])
            pool = [graphic(rng)] if kind == 2 else [self._clips, self._photos][kind]
            self._clip = pool[rng.integers(len(pool))]
        steps = np.ones(length)
        if rng.random() < 0.15:  # dropped or repeated frames
            steps[:: rng.integers(2, 7)] = rng.choice([0, 2, 2, 3])
        filmed.append(film(self._clip, [*self._clips, *self._photos], steps.cumsum() / rate, rng))
        return filmed[-1]

    def programme(self) -> Programme:
        rng = self._rng
        rate, calm = float(_pick(RATES, rng)), rng.random() < 0.25
        frames, place = np.empty((2 * LENGTH, 48, 64, 3), np.uint8), np.empty(2 * LENGTH)
        join, stop, overlap, number = "cut", 0, 0, 0
        while (first := stop - overlap) < LENGTH:
            following = "cut" if calm else _pick(JOINS, rng)
            ahead = _overlap(following, rate, rng)
            brief = not overlap and not ahead and rng.random() < 0.3
            seconds = between(1.5, 6, rng) if calm else between(0.35, 4, rng)
            alone = rng.integers(2, 7) if brief else max(3, round(seconds * rate))
            shot = self._shot(overlap + alone + ahead, rate)
            shot = _graded(shot, frames[stop - 1] if stop else None, rng)
            place[first : first + len(shot)] = number
            if overlap:
                shares = np.arange(1, overlap + 1) / (overlap + 1)
                old, new = (
                    part.astype(np.float32) for part in (frames[first:stop], shot[:overlap])
                )
                shot[:overlap] = _joined(old, new, join, shares, rng).round()
                place[first:stop] += shares - 1
            stop = first + len(shot)
            frames[first:stop] = shot
            join, overlap, number = following, ahead, number + 1
        rows = np.arange(LENGTH)
        _captioned(frames[:LENGTH], rows / rate, rng)
        if rate >= 25 and rng.random() < 0.14:  # converted from a lower rate
            hold = rng.choice([1.2, 1.25, 2, 2, 3, 5, 8])
            rows = np.ceil(rows // hold * hold).astype(int)
        grain = (rng.random((17, *frames.shape[1:])) * between(1, 6, rng)).astype(np.uint8)
        shown = [cv2.add(frames[row], grain[t % len(grain)]) for t, row in enumerate(rows)]
        return Programme(np.array(shown), place[rows], rate)
