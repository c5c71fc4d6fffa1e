"""The camera's path through each shot, from its moves between frames."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats

STILL = 0.12  # thumbnail pixels; a camera that strays less in a second is on a tripod
# Driving forward is an endless zoom. Past this scale, float32 could not tell two frames apart.
LARGEST_ZOOM = 1000.0


def steady(moves: Floats, rate: float, thumbnail: tuple[int, int]) -> Floats:
    """(n, 3) moves, without those too small to tell from the pull of the foreground."""
    firsts = np.arange(0, len(moves), max(2, round(rate)))
    after = np.cumsum(moves * [thumbnail[0] / 2, 1, 1], axis=0)
    before = np.vstack([np.zeros(3), after[:-1]])
    strays = np.maximum.reduceat(np.maximum(before, after), firsts) - np.minimum.reduceat(
        np.minimum(before, after), firsts
    )
    lengths = np.diff(firsts, append=len(moves))
    moving = strays.max(1) > STILL * np.minimum(1, lengths / rate) ** 0.5
    return moves * moving.repeat(lengths)[:, None]


def camera_path(
    moves: Floats, starts: NDArray[np.int64], thumbnail: tuple[int, int], size: tuple[int, int]
) -> Floats:
    """(n, 3) [s, tx, ty]: what was at p when the shot began is at s * p + (tx, ty).

    Positions are in pixels of a picture of `size` (width, height), from its top left corner.
    """
    path = np.empty((len(moves), 3))
    firsts = set(starts.tolist())
    scale, x, y = 1.0, 0.0, 0.0
    for row, move in enumerate(moves):
        zoom, dx, dy = move.tolist()
        if row in firsts:
            scale, x, y = 1.0, 0.0, 0.0
        else:
            factor = 1 + zoom if 1 / LARGEST_ZOOM < scale * (1 + zoom) < LARGEST_ZOOM else 1
            scale, x, y = factor * scale, factor * x + dx, factor * y + dy
        path[row] = scale, x, y
    path[:, 1:] = (path[:, 1:] / thumbnail + (1 - path[:, :1]) / 2) * size
    return path.astype(np.float32)
