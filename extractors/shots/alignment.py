"""The pan and zoom between pairs of grey thumbnails, whatever moves in the foreground.

A move is [zoom, dx, dy]: what was at p, measured in thumbnail pixels from the centre, is now at
(1 + zoom) * p + (dx, dy). Thumbnails are compared as views: blurred, at half the resolution.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

TILE = 4  # view pixels; each tile has one vote, however strong its edges
NOISE = 0.5  # squared grey levels; tiles with less gradient than this hardly vote
PRECISION = 0.03  # thumbnail pixels; a tile that fits better than this gains little by it
BAR = 20  # no pixel of a letterbox bar is brighter
_BLUR = 1.1
_PHASES = 64
_LARGEST_MOVE = np.array([0.2, 32, 24], np.float32)


def _grid(length: int) -> Floats:
    """Where a view's pixels lie along an axis of the thumbnail, from its centre."""
    return np.arange(1, length, 2, dtype=np.float32) - length / 2


@cache
def kernels(length: int, radius: float = _BLUR) -> tuple[Floats, Floats]:
    """Weights that read a blurred line, and its slope, at every fraction of a pixel."""
    offsets = np.arange(length) + 0.5 - np.arange(length * _PHASES + 1)[:, None] / _PHASES
    blur = np.exp(-0.5 * (offsets / radius) ** 2)
    blur[blur < 1e-6] = 0  # denormal floats are slow
    blur /= blur.sum(1, keepdims=True)
    slope = np.gradient(blur, 1 / _PHASES, axis=0)
    return blur.astype(np.float32), slope.astype(np.float32)


def taps(places: Floats, length: int) -> NDArray[np.intp]:
    return np.rint((places + length / 2).clip(0, length) * _PHASES).astype(np.intp)


def _places(moves: Floats, height: int, width: int) -> tuple[Floats, Floats]:
    scale = 1 + moves[:, :1]
    return scale * _grid(height) + moves[:, 2:], scale * _grid(width) + moves[:, 1:2]


def _inside(places: Floats, length: int) -> NDArray[np.bool_]:
    """Whether view pixels are clear of both pictures' borders, where blur would imitate a zoom."""
    return np.maximum(np.abs(places), np.abs(_grid(length))) < length / 2 - 1.5


def _view(grey: Floats, moves: Floats) -> Floats:
    """(B, h/2, w/2) views of (B, h, w) thumbnails, with (B, 3) `moves` undone."""
    _, height, width = grey.shape
    ys, xs = _places(moves, height, width)
    down, across = kernels(height)[0][taps(ys, height)], kernels(width)[0][taps(xs, width)]
    return down @ grey @ across.swapaxes(1, 2)


@cache
def _tile_order(height: int, width: int) -> NDArray[np.intp]:
    """(tiles, pixels): the places of each tile's pixels in a flattened view."""
    places = np.arange(height * width).reshape(height // TILE, TILE, width // TILE, TILE)
    return places.swapaxes(1, 2).reshape(-1, TILE**2)


def shrink(images: Floats, size: int) -> Floats:
    """(..., h, w) images averaged over squares of `size` pixels."""
    height, width = images.shape[-2:]
    down = np.eye(height // size, dtype=np.float32).repeat(size, axis=1) / size
    across = np.eye(width // size, dtype=np.float32).repeat(size, axis=0) / size
    return np.asarray(down @ images @ across, np.float32)


def picture_area(images: Floats) -> NDArray[np.bool_]:
    """(B, h, w): the pixels that are clear of letterbox bars and of their blurred edges."""
    bright = images > BAR

    def clear(axis: int) -> NDArray[np.bool_]:
        lit = np.asarray(bright.any(axis))
        length = lit.shape[1]
        # Bars come in equal pairs, which tells them from a dark sky. The widest are those of an
        # upright video in a wide frame.
        bar = np.minimum(lit.argmax(1), lit[:, ::-1].argmax(1))[:, None]
        inward = np.minimum(np.arange(length), np.arange(length)[::-1])
        return (bar == 0) | (bar > 0.35 * length) | (inward > bar + length // 24)

    return clear(2)[:, :, None] & clear(1)[:, None]


class Alignment:
    """Aligns each of (B + 1, h, w) consecutive thumbnails with the one before it."""

    def __init__(self, grey: Floats) -> None:
        _, height, width = grey.shape
        self._after = grey[1:]
        ys, xs = _grid(height), _grid(width)
        down, down_slope = (kernel[taps(ys, height)] for kernel in kernels(height))
        across, across_slope = (kernel[taps(xs, width)].T.copy() for kernel in kernels(width))
        columns = grey @ across
        self.views = down @ columns  # (B + 1, h/2, w/2)
        self.area = picture_area(self.views)
        # What a zoom, a pan and a tilt would do to each pixel, and what really happened to it.
        self._terms = terms = np.empty((len(grey) - 1, 4, len(ys), len(xs)), np.float32)
        terms[:, 1], terms[:, 2] = down @ grey[:-1] @ across_slope, down_slope @ columns[:-1]
        terms[:, 0] = terms[:, 1] * xs + terms[:, 2] * ys[:, None]

    def solve(self) -> tuple[Floats, Floats]:
        """(B, 3) moves of up to about a third of the picture, and the views with them undone."""
        count, aligned = len(self._after), self.views[1:].copy()
        moves, error = self._refine(np.arange(count), np.zeros((count, 3), np.float32), aligned)
        lost = np.flatnonzero(error > 0.4)
        if len(lost):
            shifts = self._shifts(lost)
            far, far_error = self._refine(lost, shifts, _view(self._after[lost], shifts))
            better = far_error < 0.8 * error[lost]
            moves[lost[better]] = far[better]
        moving = np.flatnonzero(np.abs(moves * [20, 1, 1]).max(1) > 0.25)
        if len(moving):
            aligned[moving] = _view(self._after[moving], moves[moving])
            moves[moving], _ = self._refine(moving, moves[moving], aligned[moving])
        return moves.clip(-_LARGEST_MOVE, _LARGEST_MOVE), aligned

    def _refine(
        self, which: NDArray[np.intp], moves: Floats, aligned: Floats
    ) -> tuple[Floats, Floats]:
        """One robust Lucas-Kanade step from `moves`, and the typical tile's error in pixels."""
        _, height, width = self._after.shape
        ys, xs = _places(moves, height, width)
        in_view = _inside(ys, height)[:, :, None] & _inside(xs, width)[:, None]
        area = (self.area[which] & in_view).astype(np.float32)
        terms = self._terms[which]
        terms[:, 3] = aligned - self.views[which]
        terms *= area[:, None]
        order = _tile_order(*area.shape[1:])[:, None] + area[0].size * np.arange(4)[:, None]
        step, error, textured = _fit(terms.reshape(len(which), -1).take(order, axis=1))
        # On a plain ground the only edges are those of things, which say nothing of the camera.
        plain = textured < 0.45 * self.area[which].mean((1, 2))
        return (moves + (1 + moves[:, :1]) * step) * ~plain[:, None], error * ~plain

    def _shifts(self, which: NDArray[np.intp]) -> Floats:
        """Large pans, to the nearest view pixel, by phase correlation."""
        pair = np.stack([self.views[which], self.views[which + 1]])
        height, width = pair.shape[2:]
        window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]) ** 0.5
        pair -= pair.mean((2, 3), keepdims=True)
        spectra = np.fft.rfft2(pair * window.astype(np.float32))
        cross = spectra[1] * spectra[0].conj()
        peaks = np.fft.irfft2(cross / (np.abs(cross) + 1e-3) ** 0.75)
        y, x = np.divmod(peaks.reshape(len(which), -1).argmax(1), width)
        x, y = (x + width // 2) % width - width // 2, (y + height // 2) % height - height // 2
        return 2 * np.stack([0 * x, x, y], axis=1).astype(np.float32)


def _fit(terms: Floats) -> tuple[Floats, Floats, Floats]:
    """The move that most tiles agree on, from (B, tiles, 4, pixels) slopes and differences.

    Also returns the typical tile's error, and the share of tiles that have any texture.
    """
    # Without its mean, a tile is blind to a change of exposure.
    centring = np.eye(TILE**2, dtype=np.float32) - 1 / TILE**2
    terms = (terms.reshape(len(terms), -1, TILE**2) @ centring).reshape(terms.shape)
    moments = terms @ terms.swapaxes(2, 3).copy()  # contiguous operands multiply faster
    texture = moments[..., 1, 1] + moments[..., 2, 2]
    vote = texture / (texture + NOISE * TILE**2)
    moments = moments.reshape(*texture.shape, 16) / (texture + NOISE * TILE**2)[..., None]
    move = np.zeros((len(terms), 4, 1), np.float32)
    move[:, 3] = 1
    damping = np.diag(np.array([100, 0.1, 0.1], np.float32))
    for _ in range(4):  # reweighted least squares
        squares = (moments @ (move * move.swapaxes(1, 2)).reshape(-1, 16, 1))[..., 0]
        squares = np.abs(squares) + PRECISION**2
        weights = 1 / (squares * np.sqrt(squares))
        weights /= (weights * vote).sum(1, keepdims=True) / 100 + 1e-3
        system = (weights[:, None] @ moments).reshape(-1, 4, 4)
        move[:, :3] = -np.linalg.solve(system[:, :3, :3] + damping, system[:, :3, 3:])
    error = np.exp((vote * np.log(squares)).sum(1) / (2 * vote.sum(1) + 1e-6))
    return move[:, :3, 0], error, np.asarray((vote > 0.2).mean(1))
