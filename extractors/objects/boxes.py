"""Box geometry in NumPy. Boxes are xyxy on the last axis, and the other axes broadcast.

For every pair of two lists, pass `a[:, None]` and `b[None]`.
"""

import numpy as np
from numpy.typing import NDArray

# Keeps ratios finite for boxes without width or height, in pixels or in units of the frame.
TINY = 1e-6


def sides(boxes: NDArray) -> NDArray:
    """(..., 2) width and height, never zero."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], TINY)


def centre(boxes: NDArray) -> NDArray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: NDArray) -> NDArray:
    extent = sides(boxes)
    return extent[..., 0] * extent[..., 1]


def size(boxes: NDArray) -> NDArray:
    """The side of a square of the same area: a unit of length that suits any shape."""
    return np.sqrt(area(boxes))


def shared_extent(a: NDArray, b: NDArray) -> NDArray:
    """(..., 2) length that two boxes share along x and y; negative for the gap between them."""
    return np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])


def intersection(a: NDArray, b: NDArray) -> NDArray:
    shared = np.maximum(shared_extent(a, b), 0)
    return shared[..., 0] * shared[..., 1]


def coverage(a: NDArray, b: NDArray) -> NDArray:
    """The share of `b` that `a` covers."""
    return intersection(a, b) / area(b)


def iou(a: NDArray, b: NDArray) -> NDArray:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared)


def gap(a: NDArray, b: NDArray) -> NDArray:
    """Shortest distance between two boxes; 0 when they touch."""
    return np.linalg.norm(np.minimum(shared_extent(a, b), 0), axis=-1)


def stabilise(boxes: NDArray, camera: NDArray) -> NDArray:
    """Carry (T, N, 4) boxes back to their shot's first frame, where static things stay put.

    `camera` is (T, 3) [s, tx, ty]: a static point p of that frame is at s * p + (tx, ty).
    """
    return (boxes - camera[:, None, [1, 2, 1, 2]]) / camera[:, None, :1]
