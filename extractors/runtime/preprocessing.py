"""Resizing and normalising frames on the device, as PIL and torchvision would."""

import math
from collections.abc import Sequence
from typing import NamedTuple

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


class Crop(NamedTuple):
    """Resizing and cropping to a network's input, rounded as timm and torchvision round it."""

    size: tuple[int, ...]  # height and width
    mode: str  # "center", "squash", or "border" to fit the whole frame and pad it
    share: float  # of the resized frame's side
    interpolation: str
    exact: bool = False  # see `resize`
    fill: tuple[int, ...] | None = None  # the colour of a border

    def __call__(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 to (B, 3, height, width) uint8."""
        height, width = self._resized(pixels.shape[1], pixels.shape[2])
        how = "bilinear" if self.interpolation == "bilinear" else "bicubic"
        images = resize(pixels, (height, width), how, self.exact)
        spare_y, spare_x = max(self.size[0] - height, 0), max(self.size[1] - width, 0)
        if spare_y or spare_x:
            border = (spare_x // 2, (spare_x + 1) // 2, spare_y // 2, (spare_y + 1) // 2)
            fill = images.new_tensor(self.fill or (0, 0, 0)).view(3, 1, 1)
            images = F.pad(images - fill, border) + fill  # uint8 wraps round and back
        top = round((images.shape[2] - self.size[0]) / 2)
        left = round((images.shape[3] - self.size[1]) / 2)
        return images[:, :, top : top + self.size[0], left : left + self.size[1]]

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        goal_y, goal_x = (math.floor(side / self.share) for side in self.size)
        if self.mode == "squash":
            return goal_y, goal_x
        if self.mode == "center" and goal_y == goal_x:
            short = min(height, width)
            return int(goal_y * height / short), int(goal_x * width / short)
        ratio = (max if self.mode == "border" else min)(height / goal_y, width / goal_x)
        return max(1, round(height / ratio)), max(1, round(width / ratio))


class CropAndNormalize(nn.Module):
    """(B, H, W, 3) uint8 to a network's float32 input. A border has the mean colour by default."""

    def __init__(self, crop: Crop, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.crop = crop._replace(fill=crop.fill or tuple(round(255 * value) for value in mean))
        self.normalize = Normalize(mean, std, torch.float32)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.normalize(self.crop(pixels))
