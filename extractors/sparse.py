"""Layers that skip the zeros that a ReLU left in their input, when those are most of it.

Late in a trained ResNet, three values in four are zero. A frame's own share decides how it is run.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .device import Device
from .kernels import ACTIVATIONS, FusedConv, FusedLinear

# With a greater share of values that are not zero, the dense product is as fast.
DENSEST = {torch.bfloat16: 0.33, torch.float32: 0.2}
LEAST_USES = 256  # multiplications that each value takes part in, to repay listing it
SAMPLE = 29  # one pixel in so many shows the share


class SparseProduct:
    """A convolution by an (N, C, side, side) weight, padded by half its side."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, activation: str) -> None:
        self._weight, self._bias, self._stride = weight, bias.float(), stride
        self._activation = activation

    @staticmethod
    def suits(weight: Tensor, stride: int, device: Device) -> bool:
        outputs, inputs, side, _ = weight.shape
        return (
            device.bound_by_arithmetic
            and device.together == 1  # or one frame's zeros would decide how another is rounded
            and outputs % 128 == inputs % 64 == 0
            and outputs * side**2 >= LEAST_USES * stride**2
        )

    def gains(self, x: Tensor) -> bool:
        sample = x.view(math.prod(x.shape[:3]), self._weight.shape[1])[::SAMPLE]
        return _count_used(sample) < DENSEST[x.dtype] * sample.numel()

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Contiguous (B, H, W, C) to (B, h, w, N). The result overwrites `residual`."""
        from .loops.sparse import BLOCK, compress, convolve

        count, height, width, _ = x.shape
        used, stride = _count_used(x), self._stride
        starts = torch.empty(count * height * width + 1, dtype=torch.uint64)
        listed = (
            starts,
            torch.empty(used, dtype=torch.uint32),
            torch.empty(used, dtype=torch.float32),
        )
        compress(1, x.flatten(0, 2), *listed)
        size = count, math.ceil(height / stride), math.ceil(width / stride), len(self._bias)
        y = x.new_empty(size) if residual is None else residual
        floor = 0.0 if self._activation == "relu" else -math.inf
        layer = self._blocks, self._bias, stride, floor, residual is not None
        convolve(y.numel() // BLOCK, *listed, height, width, *layer, y)
        return y if self._activation == "relu" else ACTIVATIONS[self._activation](y)

    @cached_property
    def _blocks(self) -> Tensor:
        from .loops.sparse import BLOCK

        halves = 4 // self._weight.element_size()
        blocks = self._weight.unflatten(0, (-1, halves, BLOCK // halves))
        return blocks.permute(0, 4, 5, 3, 2, 1).flatten(-2).contiguous()


def _count_used(x: Tensor) -> int:
    """NumPy counts several times as fast as torch, but has no bfloat16."""
    return int(np.count_nonzero(x.view(torch.int16 if x.element_size() == 2 else torch.int32)))


class SparseConv(FusedConv):
    @cached_property
    def _product(self) -> SparseProduct | None:
        stride = self.geometry[1][0]
        side = self.weight.shape[-1]
        is_plain = (
            self.geometry == ((side // 2,) * 2, (stride,) * 2, (1, 1), 1)
            and self.weight.shape[2] == side
            and side % 2
        )
        if is_plain and SparseProduct.suits(self.weight, stride, self.device):
            return SparseProduct(self.weight, self.exact_bias, stride, self.activation)
        return None

    def forward(self, x: Tensor, residual: Any = None, reuse: bool = False) -> Tensor:
        if self._product and (residual is None or self._fits(x, residual)):
            pixels = x.to(self.dtype).permute(0, 2, 3, 1).contiguous()
            if self._product.gains(pixels):
                if residual is not None:
                    residual = (residual if reuse else residual.clone()).permute(0, 2, 3, 1)
                return self._product(pixels, residual).permute(0, 3, 1, 2)
        return super().forward(x, residual, reuse)


class SparseLinear(FusedLinear):
    def __init__(self, weight: Tensor, bias: Tensor, activation: str, device: Device) -> None:
        super().__init__(weight, bias, activation, device)
        weight = self.weight[..., None, None]
        suits = SparseProduct.suits(weight, 1, device)
        self._product = SparseProduct(weight, bias.detach(), 1, activation) if suits else None

    def forward(self, x: Tensor) -> Tensor:
        if self._product:
            pixels = x.to(self.dtype).reshape(1, 1, -1, x.shape[-1]).contiguous()
            if self._product.gains(pixels):
                return self._product(pixels).view(*x.shape[:-1], -1)
        return super().forward(x)
