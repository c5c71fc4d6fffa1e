"""Masks are stored on a small grid over their box. This puts them back into the frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def paste(
    masks: NDArray[np.uint8],
    boxes: NDArray[Any],
    size: tuple[int, int],
    whole_pixels: bool = True,
) -> NDArray[np.bool_]:
    """(N, H, W) masks from (N, M, M) grids of probability * 255 over (N, 4) xyxy boxes.

    `size` is (width, height). torchvision widens each grid to whole pixels before it interpolates,
    and detectron2 does not: `whole_pixels` chooses which of the two to reproduce.
    """
    width, height = (int(side) for side in size)
    pasted = np.zeros((len(masks), height, width), bool)
    cells = masks.shape[-1] + 2  # a border of zeros, into which the mask fades
    boxes = np.asarray(boxes, np.float32).reshape(-1, 2, 2)
    centres = boxes.mean(1)
    halves = (boxes[:, 1] - boxes[:, 0]) * np.float32(0.5 * cells / (cells - 2))
    starts, ends = centres - halves, centres + halves
    if whole_pixels:
        starts, ends = np.trunc(starts), np.trunc(ends) + 1
    for slot in np.flatnonzero((halves > 0).all(1)):
        columns, across = _weights(starts[slot, 0], ends[slot, 0], cells, width)
        rows, down = _weights(starts[slot, 1], ends[slot, 1], cells, height)
        pasted[slot, rows, columns] = down @ masks[slot] @ across.T > 127.5
    return pasted


def _weights(start: float, end: float, cells: int, limit: int) -> tuple[slice, NDArray[Any]]:
    """The pixels that a bordered grid covers on one axis, and their weights on its inner cells."""
    first, last = np.clip([np.floor(start), np.ceil(end)], 0, limit).astype(int)
    positions = (np.arange(first, last) + 0.5 - start) * cells / (end - start) - 0.5
    distances = np.abs(positions[:, None] - np.arange(1, cells - 1))
    return slice(first, last), np.maximum(1 - distances, 0).astype(np.float32)
