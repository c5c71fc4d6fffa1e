"""Endless single shots from a few clips and photos: a moving camera, things that pass, new light.

Whatever happens here is no transition, however much of the picture it changes.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from vidgraph.extractors.shots.alignment import Floats
from vidgraph.extractors.shots.scan import THUMBNAIL

from ..quality.edits import FPS, SIZE, Frames

_DRAWN = np.multiply(THUMBNAIL, 2)  # layers are drawn larger, so that they move smoothly


def between(low: float, high: float, rng: Generator) -> float:
    """Uniform on a scale of logarithms."""
    return float(low * (high / low) ** rng.random())


def wander(times: NDArray, period: float, count: int, rng: Generator) -> NDArray:
    """(n, count) smooth noise of about unit size."""
    speeds = rng.normal(0, 2 * np.pi / period, (3, count))
    return np.sin(times[:, None, None] * speeds + rng.uniform(0, 7, (3, count))).sum(1) / 1.2


def ramp(times: NDArray, seconds: float, rng: Generator) -> NDArray:
    """(n,) from 0 to 1, at a random moment."""
    share = ((times - rng.uniform(times[0] - seconds / 2, times[-1])) / seconds).clip(0, 1)
    return share * share * (3 - 2 * share)


def graphic(rng: Generator) -> Frames:
    """One title card or diagram."""
    top = rng.choice([0, 255, -1, -1], p=[0.25, 0.15, 0.3, 0.3])
    top = np.full(3, top) if top >= 0 else rng.uniform(0, 255, 3)
    rows = np.linspace(top, top + rng.normal(0, 40, 3) * rng.integers(2), SIZE[1]).clip(0, 255)
    card = rows[:, None].repeat(SIZE[0], 1).astype(np.uint8)
    for _ in range(rng.integers(3, 14)):
        at, colour = rng.integers(20, np.subtract(SIZE, 20)), rng.uniform(0, 255, 3).tolist()
        if (kind := rng.random()) < 0.5:
            word = "".join(map(chr, rng.integers(65, 91, rng.integers(4, 14))))
            cv2.putText(card, word, (at[0] // 2, at[1]), 0, rng.uniform(0.4, 1.3), colour, 2)
        elif kind < 0.75:
            cv2.circle(card, at.tolist(), int(between(5, 70, rng)), colour, -1)
        else:
            cv2.rectangle(card, at.tolist(), (at + rng.normal(0, 50, 2)).astype(int), colour, -1)
    return card[None]


def _draw(frames: Sequence[NDArray], path: NDArray, border: int, shutter: float) -> Floats:
    """Thumbnails through (n, 5) windows: x and y in picture widths, log size, roll and shear."""
    size = np.array(frames[0].shape[1::-1])
    x, y, zoom, roll, shear = path.T
    cos, sin = np.exp(zoom) * np.cos(roll), np.exp(zoom) * np.sin(roll)
    linear = np.array([[cos, shear * cos - sin], [sin, cos]]).transpose(2, 0, 1) * size[0]
    linear /= _DRAWN[0]
    shift = size / 2 + np.stack([x, y], 1) * size[0] - linear @ (_DRAWN / 2)
    smear = abs(np.diff(path[:, :2], axis=0, prepend=path[:1, :2])) / np.exp(zoom)[:, None]
    smears = (1 + shutter * smear * _DRAWN[0]).clip(1, 40).astype(int).tolist()
    flags, drawn = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, []
    for frame, matrix, blur in zip(frames, np.dstack([linear, shift]), smears, strict=True):
        large = cv2.warpAffine(frame, matrix, _DRAWN.tolist(), flags=flags, borderMode=border)
        large = cv2.blur(large, blur) if max(blur) > 1 else large
        drawn.append(cv2.resize(large, THUMBNAIL, interpolation=cv2.INTER_AREA))
    return np.array(drawn, np.float32)


def _camera(times: NDArray, rng: Generator) -> NDArray:
    path = np.zeros((len(times), 5))
    path[:, 2] = -abs(rng.normal(0, 0.55))
    path[:, :2] = rng.uniform(-0.5, 0.5, 2) * (1 - np.exp(path[0, 2])) * [1, 0.75]
    if rng.random() < 0.25:
        return path
    speeds = between(0.02, 0.9, rng) * np.array([1, 0.4, 0.8, 0.25, 0.4]) * (rng.random(5) < 0.65)
    move = (times - times.mean())[:, None] * rng.normal(0, 0.7, 5) + wander(times, 6, 5, rng) / 2
    move *= speeds
    if rng.random() < 0.3:  # held in the hand
        move += wander(times, between(0.15, 1, rng), 5, rng) * between(0.003, 0.04, rng)
    if rng.random() < 0.15:  # a whip pan, or a crash zoom
        whip = rng.normal(0, 1, 5) * (
            [1.2, 0.3, 0.2, 0.1, 0] if rng.random() < 0.7 else np.eye(5)[2]
        )
        move += ramp(times, between(0.2, 1, rng), rng)[:, None] * whip
    move[:, :2] *= np.exp(path[0, 2])
    return (path + move).clip([-9, -9, -2.3, -9, -0.8], [9, 9, 0.4, 9, 0.8])


def _played(clip: Frames, times: NDArray, rng: Generator) -> list[NDArray]:
    """To and fro, from anywhere, and perhaps fast or mirrored."""
    period = max(2 * len(clip) - 2, 1)
    steps = (times * FPS * rng.choice([1, 1, 1, 2, 3]) + 1e-3 + rng.integers(period)) % period
    return [clip[min(step, period - step)] for step in steps.astype(int)]


def scenery(clip: Frames, times: NDArray, rng: Generator, path: NDArray | None = None) -> Floats:
    """(n, h, w, 3): the clip through the windows of `path`, or under a new camera."""
    shutter = rng.choice([0, 0.5, 1]) * min(1, len(times) / FPS / max(np.ptp(times), 1e-3))
    path = _camera(times, rng) if path is None else path
    return _draw(_played(clip, times, rng), path, cv2.BORDER_REFLECT, shutter)


def _panorama(clip: Frames, beyond: Frames, times: NDArray, rng: Generator) -> Floats:
    """A pan, tilt or zoom that leads from one kind of scenery to another."""
    path = _camera(times, rng)
    heading = (
        rng.normal(0, 1, 3)
        * [[1, 0.15, 0.15], [0.2, 0.7, 0.15], [0.2, 0.2, 1]][rng.choice(3, p=[0.6, 0.2, 0.2])]
    )
    travel = (times - times.mean()).clip(-2, 2)[:, None] * heading * between(0.2, 1.5, rng)
    path[:, :3] = (path[:, :3] + travel).clip([-9, -9, -2.3], [9, 9, 0.6])
    near, far = (scenery(each, times, rng, path) for each in (clip, beyond))
    border = outline(path * [0.25, 0.25, 1, 1, 1] + [*rng.random(2), -1.4, 0, 0], rng, True)
    return near + border * (far - near)


def outline(path: NDArray, rng: Generator, scattered: bool = False) -> Floats:
    """(n, h, w, 1): a blob in the middle of the windows of `path`, or blobs all over."""
    noise = cv2.resize(rng.normal(0, 1, (6, 8)), (64, 48), interpolation=cv2.INTER_CUBIC)
    y, x = np.ogrid[-1:1:48j, -1:1:64j]
    solid = noise > 0.4 if scattered else np.hypot(x * rng.uniform(1, 2), y) + noise / 7 < 0.75
    border = cv2.BORDER_REFLECT if scattered else cv2.BORDER_CONSTANT
    return _draw([solid.astype(np.uint8) * 255] * len(path), path, border, 0.5)[..., None] / 255


def _in_front(frames: Floats, clip: Frames, times: NDArray, rng: Generator) -> Floats:
    """With a subject that the camera follows, a passer-by, or a nearer layer of the scene."""
    kind = rng.choice(["followed", "passing", "layer", "arriving"], p=[0.4, 0.25, 0.15, 0.2])
    path = wander(times, between(0.8, 6, rng), 5, rng) * [0.12, 0.06, 0.15, 0.15, 0.15]
    path[:, 2] += rng.uniform(-0.5, 0.9) + (times - times.mean()).clip(-2, 2) * rng.normal(0, 0.2)
    if kind == "arriving":  # or leaving: from the side, or from afar
        way = rng.normal(0, 1, 3) * [1, 1, 0] if rng.random() < 0.6 else [0, 0, 1.5]
        away = ramp(times, between(0.3, 2.5, rng), rng)[:: rng.choice([-1, 1]), None]
        path *= rng.random()
        path[:, :3] += away * way
    elif kind != "followed":
        speed = between(0.15, 4 if kind == "passing" else 1.5, rng) * rng.choice([-1, 1])
        path[:, 0] += (times - rng.choice(times)) * speed
    if kind == "passing":
        path[:, 2] -= rng.uniform(0, 0.5)
    skin = _draw(
        _played(clip, times, rng),
        path * [0.5, 0.5, 1, 1, 1] - np.eye(5)[2] * 0.7,
        cv2.BORDER_REFLECT,
        0.5,
    )
    return frames + outline(path, rng, kind == "layer") * (skin * rng.uniform(0.4, 1.1) - frames)


def defocus(frames: Floats, radii: NDArray) -> Floats:
    blurred = [
        cv2.GaussianBlur(f, (0, 0), r) if r > 0.2 else f for f, r in zip(frames, radii, strict=True)
    ]
    return np.array(blurred)


def _waves(times: NDArray, rng: Generator) -> Floats:
    """(n, h, w): smooth noise of about unit size."""
    cells = int(between(3, 24, rng))
    fields = wander(times, between(0.3, 4, rng), cells**2, rng).reshape(-1, cells, cells)
    return np.array([cv2.resize(field, THUMBNAIL) for field in fields.astype("f")])


def _rippled(frames: Floats, times: NDArray, rng: Generator) -> Floats:
    """As water or smoke: the pattern melts into another all the time, and stays of one kind."""
    grid = np.indices(THUMBNAIL, np.float32).T
    swell = between(1, 8, rng) * np.exp(0.4 * wander(times, 5, 1, rng)[..., None, None])
    maps = (grid + swell * np.stack([_waves(times, rng) for _ in "xy"], -1)).astype("f")
    bent = [
        cv2.remap(frame, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        for frame, places in zip(frames, maps, strict=True)
    ]
    glints = (_waves(times, rng)[..., None] * rng.uniform(0, 0.8)).clip(0, 1)
    return bent + glints * (rng.uniform(0, 255) + rng.normal(0, 15, 3).astype("f") - bent)


def _lit(frames: Floats, times: NDArray, rng: Generator) -> Floats:
    gain, lift = np.ones((len(times), 3)), np.zeros((len(times), 3))
    if rng.random() < 0.2:  # a lamp, a cloud or the iris
        change = ramp(times, between(0.05, 2, rng), rng)[:: rng.choice([-1, 1]), None]
        gain *= (between(0.35, 2, rng) * rng.uniform(0.85, 1.15, 3)) ** change
    if rng.random() < 0.07:  # haze or glare
        haze = wander(times, between(1, 5, rng), 1, rng).clip(0, 1) * rng.uniform(0.1, 0.5)
        gain, lift = gain * (1 - haze), lift + haze * rng.uniform(120, 255)
    if rng.random() < 0.12 and len(times) > 12:
        for first in rng.integers(2, len(times) - 5, rng.integers(1, 4)):
            flash, dropout = slice(first, first + rng.integers(1, 4)), rng.random() < 0.1
            gain[flash] *= 0 if dropout else rng.uniform(1, 3)
            lift[flash] += 0 if dropout else between(10, 255, rng)
    for row in np.flatnonzero((gain != 1).any(1)):
        frames[row] = cv2.transform(frames[row], np.c_[np.diag(gain[row]), lift[row]])
    if rng.random() < 0.15:  # shadows or flames
        frames *= 1 + between(0.03, 0.3, rng) * _waves(times, rng)[..., None]
    if rng.random() < 0.08:
        frames = defocus(frames, wander(times, 3, 1, rng)[:, 0] * between(0.5, 2, rng))
    return frames


def film(clip: Frames, others: Sequence[Frames], times: NDArray, rng: Generator) -> Frames:
    """(n, h, w, 3): a shot of `clip` at (n,) `times`, with pieces of the `others` in front."""
    if (kind := rng.random()) < 0.3 and len(clip) > 1:  # as it was filmed
        return scenery(clip, times, rng, np.zeros((len(times), 5))).astype(np.uint8)
    if kind > 0.65:
        frames = _panorama(clip, others[rng.integers(len(others))], times, rng)
    else:
        frames = scenery(clip, times, rng)
    if rng.random() < 0.1:
        frames = _rippled(frames, times, rng)
    for _ in range(rng.choice(3, p=[0.38, 0.5, 0.12])):
        frames = _in_front(frames, others[rng.integers(len(others))], times, rng)
    return _lit(frames, times, rng).clip(0, 255).astype(np.uint8)
