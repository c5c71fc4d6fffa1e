"""What the network is told of each frame: how it relates to those before and after it.

A dissolve's frame is a mix of an earlier and a later one, and has less detail than either. A wipe's
is one of them here and the other there. Movement changes the edges, but keeps colours and detail.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats, kernels, picture_area, taps
from .measures import Measures
from .mismatch import slopes

REACHES = (1, 2, 4, 8, 16, 32)  # frames before and after
_BLUR = 0.5  # layout pixels
_OPPONENTS = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [0.5, 0.5, -1]], np.float32)


def cues(measures: Measures, rate: float) -> Floats:
    """(n, C) numbers of about unit size, for n frames at `rate` a second."""
    count, moves = len(measures), measures["move"]
    layouts = measures["layout"].astype(np.float32)
    area = picture_area(layouts)
    colours = _OPPONENTS @ measures["colours"].reshape(count, 3, -1).astype(np.float32)
    palettes = np.sort(colours).reshape(count, -1)
    patterns = (colours - colours.mean(2, keepdims=True)).reshape(count, -1)
    brightness = colours[:, 0].mean(1)
    sizes = [measures["detail"] ** 0.5, measures["slope"], measures["contrast"], brightness / 4]
    levels = np.log(np.stack(sizes, 1) + 0.5)
    path = _path(moves)
    columns = [
        levels - 2,
        4 * measures["mismatch"][:, None],
        np.log(measures["residual"][:, None] + np.float32(0.2)),
        np.log1p(np.abs(np.c_[moves, np.diff(moves, axis=0, prepend=0)]) * ([30, 1, 1] * 2)),
        np.full((count, 1), np.log(rate / 25)),
    ]
    for reach in REACHES:
        step = max(1, reach // 2)  # what is seen from afar changes slowly
        rows = np.arange(step // 2, count + step // 2, step)
        trio = (rows + np.array([[-reach], [0], [reach]])).clip(0, count - 1)
        old, middle, new = levels[trio]
        edges, shared = _aligned(layouts, area, path, trio)
        found = [
            8 * np.tanh(middle - (old + new) / 2),
            3 * np.tanh(new - old),
            shared[:, None],
            *(_mixing(*each) for each in (palettes[trio], patterns[trio])),
            _mixing(*edges.reshape(3, len(rows), -1)),
            _matches(edges),
        ]
        columns.append(np.hstack(found).repeat(step, axis=0)[:count])
    return np.hstack(columns, dtype=np.float32)


def _path(moves: Floats) -> NDArray[np.float64]:
    """(n, 3) sums of the moves, as the log of the zoom and a shift in layout pixels."""
    return np.cumsum(np.c_[np.log1p(moves[:, 0]), moves[:, 1:] / 4], axis=0, dtype=np.float64)


def _aligned(
    layouts: Floats, area: NDArray[np.bool_], path: NDArray[np.float64], trio: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """(3, B, 2, h, w) edges of (3, B) rows as the middle's camera sees them, where all three do.

    Also returns how much of the picture that is. In a dissolve the camera's path is that of the
    old shot up to the middle, and then that of the new one, so both line up with the mix.
    """
    moves = (path[trio] - path[trio[1]]).astype(np.float32)
    scale, seen, weights = np.exp(moves[..., :1].clip(-2, 2)), [], []
    for length, shift in zip(layouts.shape[1:], (moves[..., 2:], moves[..., 1:2]), strict=True):
        grid = np.arange(length, dtype=np.float32) - (length - 1) / 2
        places = scale * grid + shift * np.sqrt(scale)
        seen.append((np.abs(places) < length / 2).all(0))
        weights.append(kernels(length, _BLUR)[0][taps(places, length)])
    pictures = weights[0] @ layouts[trio] @ weights[1].swapaxes(2, 3)
    shared = (seen[0][:, :, None] & seen[1][:, None] & area[trio[1]]).astype(np.float32)
    edges = slopes(pictures.reshape(-1, *layouts.shape[1:])).reshape(3, -1, 2, *layouts.shape[1:])
    return edges * shared[:, None], shared.mean((1, 2))


def _mixing(old: Floats, middle: Floats, new: Floats) -> Floats:
    """(B, 7): how far apart (B, d) vectors are, and how near the middle is to a mix of the ends."""
    before, after, noise = middle - old, new - middle, old.shape[1] / 8
    first, second = np.vecdot(before, before) + noise, np.vecdot(after, after) + noise
    onward = np.vecdot(before, after)
    whole = first + second + 2 * onward
    power = np.vecdot(old, old) + np.vecdot(new, new) + 8 * noise
    found = [
        *(np.log(squares / noise) / 2 - 2 for squares in (first, second, whole)),
        3 * onward / np.sqrt(first * second),
        2 * (first - second) / (first + second),
        3 * np.sqrt(whole / power),
        4 * np.abs(new - old).sum(1) / np.sqrt(whole * old.shape[1]),  # low for a local change
    ]
    return np.stack(found, 1)


def _matches(edges: Floats) -> Floats:
    """(B, 11): how well the tiles of (3, B, 2, h, w) edges match between the three pictures."""
    _, count, _, height, width = edges.shape
    down = np.tile(np.eye(height // 4, dtype=np.float32).repeat(4, axis=1), 2)
    across = np.eye(width // 4, dtype=np.float32).repeat(4, axis=0)

    def tiles(products: Floats) -> Floats:
        rows = (products.reshape(-1, width) @ across).reshape(3, count, 2 * height, -1)
        return (down @ rows).reshape(3, count, -1)

    power = tiles(edges * edges)
    floor = 8 + power.mean((0, 2), keepdims=True) / 20
    votes = power.max(0) / (power.max(0) + floor[0])
    votes /= votes.sum(1, keepdims=True) + 0.1
    norms = np.sqrt(power + floor / 4)
    old, new, ends = tiles(edges * edges[[1, 2, 0]]) / (norms * norms[[1, 2, 0]])
    dip = np.log(2 * norms[1] / (norms[0] + norms[2]))
    # The share of a tile that the two ends explain between them.
    explained = (old**2 + new**2 - 2 * old * new * ends) / (1.02 - ends**2)
    each = [old, new, ends, np.minimum(old, new), explained, ends - old * new]
    each += [old > 0.85, new > 0.85, ends > 0.7, 2 * dip, 2 * np.abs(dip)]
    return 3 * np.vecdot(np.array(each, np.float32), votes).T
