"""Less work in the head of a C4 R-CNN, which runs ResNet's last stage on every proposal.

That stage opens with two 1 x 1 convolutions of stride 2. They and their batch norms are affine at
each place, and RoIAlign is a weighted mean of places, so they can run once on the frame's map
instead of on each crop. Then only every second bin of a crop is needed.
"""

from typing import Any

import torch
from torch import Tensor, nn


def split_res5(res5: Any) -> tuple[nn.Module, nn.Module]:
    """detectron2's res5 as the part for the whole map and the part for its halved crops."""
    first = res5[0]
    first.conv1.stride = first.shortcut.stride = (1, 1)
    return _Entry(first), nn.Sequential(_RestOfBlock(first), *res5[1:])


class _Entry(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.conv1, self.shortcut = block.conv1, block.shortcut

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([self.conv1(values), self.shortcut(values)], 1)


class _RestOfBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.width, self.conv2, self.conv3 = block.conv1.out_channels, block.conv2, block.conv3

    def forward(self, crops: Tensor) -> Tensor:
        shortcut = crops[:, self.width :].contiguous(memory_format=torch.channels_last)
        hidden = self.conv2(crops[:, : self.width].relu()).relu()
        return (self.conv3(hidden) + shortcut).relu()
