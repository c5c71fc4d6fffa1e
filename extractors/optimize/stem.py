"""A ResNet's stem, straight from uint8 pixels.

In bfloat16, rounding the normalised pixels and the first weights would cost DETR more accuracy
than all other rounding together. Whole grey levels need no rounding, so the weights do the scaling.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from ..runtime.device import Device
from .kernels import FusedConv, halving_max_pool
from .x86.processor import has_onednn


class PixelStem(nn.Module):
    """The 7 x 7 convolution, norm, ReLU and max-pool, of `(pixels / 255 - mean) / std`.

    It reads two pixels as one of six channels, as bfloat16 kernels take channels in pairs.
    """

    @torch.no_grad()
    def __init__(
        self, resnet: Any, mean: Sequence[float], std: Sequence[float], device: Device
    ) -> None:
        super().__init__()
        conv: Any = fuse_conv_bn_eval(resnet.conv1.eval(), resnet.bn1.eval())
        grey = 255 * torch.tensor(mean)
        weight = conv.weight / (255 * torch.tensor(std)).view(3, 1, 1)
        border = grey - grey.round()
        bias = conv.bias - weight.sum((2, 3)) @ border
        pairs = F.pad(_rounded(weight, device.dtype), (0, 1)).unflatten(3, (4, 2))
        pairs = pairs.permute(0, 4, 1, 2, 3).flatten(1, 2)
        shape = nn.Conv2d(6, len(bias), (7, 4), (2, 1), device="meta")
        self.conv = FusedConv(shape, pairs, bias, "relu", device)
        self.pool = halving_max_pool if has_onednn(device) else resnet.maxpool
        self.centre, self.border = (
            x.to(device.torch, device.dtype) for x in (grey.round(), border)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """From (B, 3, H, W) uint8."""
        count, _, height, width = pixels.shape
        # Whole rows vectorise; an inner axis of three channels does not.
        rows = self.border.repeat(width + 6 + width % 2).expand(count, height + 6, -1).contiguous()
        inside = rows[:, 3:-3, 9 : 9 + 3 * width]
        inside.copy_(pixels.permute(0, 2, 3, 1).flatten(2)).sub_(self.centre.repeat(width))
        return self.pool(self.conv(rows.unflatten(2, (-1, 6)).permute(0, 3, 1, 2)))


def _rounded(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Each tap makes up for the rounding of the last, so that errors cancel on smooth pictures."""
    rounded, owed = torch.empty_like(weight, dtype=dtype), torch.zeros(weight.shape[:2])
    for y in range(7):
        for x in range(7)[:: -1 if y % 2 else 1]:
            owed += weight[..., y, x]
            rounded[..., y, x] = owed
            owed -= rounded[..., y, x]
    return rounded
