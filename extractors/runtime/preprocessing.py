"""Resizing and normalising frames on the device, as PIL and torchvision would."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F


def resize(
    pixels: Tensor, size: tuple[int, int], mode: str = "bilinear", exact: bool = False
) -> Tensor:
    """(B, H, W, 3) uint8 to (B, 3, height, width) uint8, channels-last, antialiased.

    The CPU's fast kernel is torchvision's, and now and then a level off PIL. With `exact`, PIL
    itself does the work there.
    """
    images = pixels.permute(0, 3, 1, 2)
    if images.shape[2:] == size:
        return images
    if images.device.type != "cpu":
        return resize_in_float(images, size, mode)
    if not exact:
        return F.interpolate(images, size, mode=mode, antialias=True)
    how = Image.Resampling[mode.upper()]
    resized = [np.asarray(Image.fromarray(each).resize(size[::-1], how)) for each in pixels.numpy()]
    return torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2)


def resize_in_float(images: Tensor, size: tuple[int, int], mode: str) -> Tensor:
    """For devices with no uint8 kernel. Like PIL, it rounds and clips after each axis."""
    values = images.float()
    for step in ((images.shape[2], size[1]), size):
        values = F.interpolate(values, step, mode=mode, antialias=True)
        values.add_(0.5).floor_().clamp_(0, 255)
    return values.to(torch.uint8, memory_format=torch.channels_last)


class Normalize(nn.Module):
    """(B, 3, H, W) uint8 to `(x / 255 - mean) / std`, computed in float32 and rounded once."""

    gain: Tensor
    offset: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.register_buffer("gain", 1 / (255 * torch.tensor(std)))
        self.register_buffer("offset", -torch.tensor(mean) / torch.tensor(std))

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        # Whole rows vectorise; an inner axis of three channels does not.
        rows = images.permute(0, 2, 3, 1).reshape(count, height, width * 3).float()
        rows.mul_(self.gain.repeat(width)).add_(self.offset.repeat(width))
        return rows.to(self.dtype).view(count, height, width, 3).permute(0, 3, 1, 2)
