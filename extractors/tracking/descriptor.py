"""What a box looks like, in few enough numbers to store beside it."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..objects.detectors.base import FeatureMap
from ..objects.pooling import roi_mean
from .appearance import BANDS, WIDTH

_BINS = 8  # for each of brightness, red-green and yellow-blue
_ROWS, _COLUMNS = 8, 16  # pixels sampled in a band
_MARGIN = 1 / 6  # of the width: the sides of a box are mostly background


def describe(early: FeatureMap, pixels: Tensor, boxes: Tensor) -> Tensor:
    """(B, N, BANDS * WIDTH) float32 for (B, N, 4) xyxy boxes in (B, H, W, 3) uint8 RGB frames.

    Each horizontal band of a box gives its texture (the stride-8 map) and its colours. Bands scale
    with the box, whatever its shape, and unlike a grid they stay the same when the object turns
    round to face the other way.
    """
    with torch.autocast(boxes.device.type, enabled=False):
        pooled = roi_mean(early, boxes, (BANDS, 1))[..., 0].transpose(2, 3)
        # The root keeps a few strong channels from deciding alone.
        texture = normalize(pooled.sign() * pooled.abs().sqrt(), dim=-1)
        texture = texture @ _projection(texture.shape[-1], texture.device)
        return torch.cat([texture, _colours(pixels, boxes.float())], -1).flatten(2)


@cache
def _projection(channels: int, device: torch.device) -> Tensor:
    """A fixed random projection: it roughly keeps distances, for any backbone."""
    kept = WIDTH - 3 * _BINS
    # RandomState, because its stream is frozen: stored descriptors must match later ones.
    matrix = np.random.RandomState(0).standard_normal((channels, kept)) / math.sqrt(kept)
    return torch.from_numpy(matrix).to(device, torch.float32)


def _colours(pixels: Tensor, boxes: Tensor) -> Tensor:
    """(B, N, BANDS, 3 * _BINS): roots of soft histograms of opponent colours, of length 1/2."""
    count, height, width, _ = pixels.shape
    device = boxes.device
    x1, y1, x2, y2 = boxes.nan_to_num()[..., None].unbind(-2)
    across = torch.linspace(_MARGIN, 1 - _MARGIN, _COLUMNS, device=device)
    down = (torch.arange(BANDS * _ROWS, device=device) + 0.5) / (BANDS * _ROWS)
    x = (x1 + (x2 - x1) * across).clamp(0, width - 1).long()
    y = (y1 + (y2 - y1) * down).clamp(0, height - 1).long()
    frame = torch.arange(count, device=device)[:, None, None, None]
    red, green, blue = (pixels[frame, y[..., None], x[..., None, :]] / 255).unbind(-1)
    # Real colours are dull, so the two colour axes are stretched.
    axes = [(red + green + blue) / 3, 3 * (red - green) + 0.5, 3 * ((red + green) / 2 - blue) + 0.5]
    level = torch.stack(axes, 2).clamp(0, 1).reshape(count, -1, 3, BANDS, 1, _ROWS * _COLUMNS)
    bins = torch.arange(_BINS, device=device)[:, None]
    shares = (1 - (level * (_BINS - 1) - bins).abs()).clamp(min=0).mean(-1)
    return (shares / 12).sqrt().transpose(2, 3).flatten(3)
