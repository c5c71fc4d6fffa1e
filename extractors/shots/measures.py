"""What is kept of each frame: 362 bytes, from which shots and keyframes are found."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .alignment import Alignment, Floats, shrink
from .mismatch import mismatch

MEASURES = np.dtype(
    [
        ("layout", np.uint8, (12, 16)),  # the grey picture
        ("colours", np.uint8, (3, 6, 8)),  # the RGB picture
        ("move", np.float32, 3),  # of the camera since the last frame, as in `alignment`
        ("mismatch", np.float16),  # with the last frame, after that move
        ("contrast", np.float32),  # the deviation of grey levels, without letterbox bars
        ("detail", np.float32),  # the mean square of the thumbnail's finest structure
        ("slope", np.float16),  # its mean size, which a few strong edges sway less
        ("residual", np.float16),  # grey levels by which the last frame differs, after the move
    ]
)
Measures = NDArray[Any]  # (n,) of MEASURES

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def measure(thumbnails: NDArray[np.uint8]) -> Measures:
    """(B,) measures of all but the first of (B + 1, h, w, 3) consecutive thumbnails."""
    planes = thumbnails.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    count, _, height, width = planes.shape
    grey = (_LUMA @ planes.reshape(count, 3, -1)).reshape(count, height, width)
    alignment = Alignment(grey)
    views = alignment.views
    measures = np.zeros(count - 1, MEASURES)
    measures["layout"] = shrink(grey[1:], 4).round()
    measures["colours"] = shrink(planes[1:], 8).round()
    measures["move"], aligned = alignment.solve()
    measures["contrast"] = contrast = _contrast(views[1:], alignment.area[1:])
    # Most frames of most videos are too like the last for the mismatch to be worth finding.
    measures["residual"] = residual = np.sqrt(_power(aligned - views[:-1]))
    changed = np.flatnonzero(residual > contrast / 20)
    measures["mismatch"][changed] = mismatch(views[changed], aligned[changed])
    lines = grey[1:].reshape(count - 1, -1)
    across, down = grey[1:, :, 1:] - grey[1:, :, :-1], lines[:, width:] - lines[:, :-width]
    measures["detail"] = _power(across) + _power(down)
    measures["slope"] = np.abs(across, out=across).mean((1, 2))
    return measures


def _power(images: Floats) -> Floats:
    values = images.reshape(len(images), -1)
    return np.vecdot(values, values) / values.shape[1]


def _contrast(views: Floats, area: NDArray[np.bool_]) -> Floats:
    values, weights = views.reshape(len(views), -1), area.reshape(len(views), -1).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)
    return np.sqrt(np.vecdot(np.square(values - np.vecdot(values, weights)[:, None]), weights))


def unlike(measures: Measures, first: NDArray[np.int64], second: NDArray[np.int64]) -> Floats:
    """The mismatch between any two lists of rows, from their layouts."""
    layouts = measures["layout"]
    return mismatch(layouts[first].astype(np.float32), layouts[second].astype(np.float32))


def widespread(
    measures: Measures, first: NDArray[np.int64], second: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Whether rows differ in more than a small part, as when a thing appears on a plain ground."""
    colours = measures["colours"]
    changed = np.abs(colours[first].astype(np.int16) - colours[second]).max(1) > 3
    return changed.mean((1, 2)) > 0.25


def recolouring(measures: Measures, first: NDArray[np.int64], second: NDArray[np.int64]) -> Floats:
    """The mean difference, in grey levels, between rows' colours, wherever they lie."""
    old, new = (
        np.sort(measures["colours"][rows].astype(np.int16).reshape(len(rows), 3, 48))
        for rows in (first, second)
    )
    return np.abs(old - new).mean((1, 2), dtype=np.float32)
