"""RoI pooling as two matrix products."""

import torch
from torch import Tensor

from .detectors.base import FeatureMap


def roi_mean(features: FeatureMap, boxes: Tensor, grid: tuple[int, int] = (1, 1)) -> Tensor:
    """(B, N, C, rows, columns) float32: the mean of each cell of a grid over (B, N, 4) xyxy boxes.

    It equals torchvision's `roi_align(..., grid, sampling_ratio=-1, aligned=True)`, except that a
    box without area gets the feature at its place rather than zeros. Bilinear sampling and
    averaging are both separable, so a cell is a weighted sum over rows and then over columns.
    """
    count, channels, height, width = features.values.shape
    slots, (rows, columns) = boxes.shape[1], grid
    x1, y1, x2, y2 = boxes.float().unbind(-1)
    along_x = _cell_weights(x1 * features.scale[0], x2 * features.scale[0], columns, width)
    along_y = _cell_weights(y1 * features.scale[1], y2 * features.scale[1], rows, height)
    values = features.values.permute(0, 2, 3, 1)
    if columns < rows:  # the first product is the costly one: give it the axis with fewer cells
        strips = along_x.flatten(1, 2)[:, None].to(values.dtype) @ values  # (B, h, N * columns, C)
        strips = strips.float().view(count, height, slots, columns * channels).transpose(1, 2)
        cells = along_y @ strips
    else:
        strips = (along_y.flatten(1, 2).to(values.dtype) @ values.flatten(2)).float()
        cells = along_x[:, :, None] @ strips.view(count, slots, rows, width, channels)
    return cells.view(count, slots, rows, columns, channels).permute(0, 1, 4, 2, 3)


def _cell_weights(start: Tensor, end: Tensor, cells: int, size: int) -> Tensor:
    """(B, N, cells, size): how much each of `size` positions adds to each cell of (B, N) spans."""
    device = start.device
    length = ((end - start) / cells).clamp(min=0)[..., None, None]
    # RoIAlign takes ceil(length) samples in a cell. A fixed bound keeps shapes static; boxes that
    # are over twice as large as the map are sampled more thinly.
    most = 2 * size // cells + 1
    samples = length.ceil().clamp(1, most)
    sample = torch.arange(most, device=device)
    cell = torch.arange(cells, device=device)[:, None]
    at = start[..., None, None] - 0.5 + (cell + (sample + 0.5) / samples) * length
    share = ((sample < samples) & (at >= -1) & (at <= size)) / samples
    at = at.nan_to_num().clamp(0, size - 1)
    below = at.long()
    upper = (at - below) * share
    weights = at.new_zeros(*start.shape, cells, size + 1)
    weights.scatter_add_(-1, below, share - upper).scatter_add_(-1, below + 1, upper)
    return weights[..., :size]
