"""Cutting boxes out of frames."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..objects.boxes import centre, sides
from ..runtime.preprocessing import resize

MARGIN = 1.15  # a crop's side, in longer sides of its box
_LEAST_SIDE = 20  # pixels
_MOST_PIXELS = 1280 * 720  # of a frame that waits for its crops: about what a detector sees


def shrunk(pixels: Tensor) -> Tensor:
    """(B, H, W, 3) frames, no larger than crops have a use for."""
    height, width = pixels.shape[1:3]
    scale = min(1, (_MOST_PIXELS / (height * width)) ** 0.5)
    size = max(1, round(height * scale)), max(1, round(width * scale))
    return resize(pixels, size).permute(0, 2, 3, 1)


def cut(frames: Sequence[Tensor], boxes: NDArray, size: tuple[int, int], side: int) -> Tensor:
    """(n, side, side, 3) uint8: a square round each of n xyxy boxes, each in its (H, W, 3) frame.

    The boxes are in pixels of frames of `size`. A square is moved, then narrowed, to fit its frame.
    """
    crops = []
    for frame, box in zip(frames, boxes, strict=True):
        limits = np.array(frame.shape[1::-1])
        box = box * np.tile(limits / size, 2)
        extent = np.minimum(max(MARGIN * sides(box).max(), _LEAST_SIDE), limits).astype(int)
        left, top = (centre(box) - extent / 2).clip(0, limits - extent).astype(int)
        crops.append(
            resize(frame[None, top : top + extent[1], left : left + extent[0]], (side,) * 2)
        )
    return torch.cat(crops).permute(0, 2, 3, 1)
