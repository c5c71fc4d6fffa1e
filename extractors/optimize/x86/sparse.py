"""Layers that skip the zeros that a ReLU left in their input, when those are much of it.

From a trained ResNet's second stage on, four to nine values in ten are zero.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...runtime.device import Device
from ..kernels import ACTIVATIONS, FusedConv, FusedLinear
from .processor import is_bound_by_arithmetic

DENSEST = 0.6  # with a greater share of values that are not zero, the dense product is as fast
SAMPLE = 61  # pixels that show the share


class SparseProduct:
    """A convolution by an (N, C, side, side) weight, padded by half its side."""

    def __init__(
        self, weight: Tensor, bias: Tensor, stride: int, activation: str, device: Device
    ) -> None:
        self._weight, self._bias, self._stride = weight, bias.float(), stride
        self._activation, self._is_shared = activation, device.together > 1
        self._verdict: bool | None = False  # None while each input is to be looked at
        if is_bound_by_arithmetic(device) and weight.shape[0] % 128 == weight.shape[1] % 64 == 0:
            from .loops.sparse_steps import can_multiply

            self._verdict = None if can_multiply(weight.dtype) else False

    def gains(self, x: Tensor) -> bool:
        """Whether enough of (B, H, W, C) is zero.

        Where frames run together, one frame's zeros must not decide how another is rounded. There
        the first input, which is a test picture, decides for good.
        """
        if self._verdict is not None:
            return self._verdict
        pixels = x.flatten(0, 2)
        sample = pixels[:: len(pixels) // SAMPLE | 1]
        # NumPy counts several times as fast as torch, but has no bfloat16.
        used = np.count_nonzero(sample.view(torch.int16 if x.element_size() == 2 else torch.int32))
        verdict = bool(used < DENSEST * sample.numel())
        self._verdict = verdict if self._is_shared else None
        return verdict

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Contiguous (B, H, W, C) to (B, h, w, N). The result overwrites `residual`."""
        from .loops.sparse import convolve

        count, height, width, _ = x.shape
        maps, stride = x.view(count, height, width, self._weight.shape[1]), self._stride
        size = count, math.ceil(height / stride), math.ceil(width / stride)
        y = x.new_empty(*size, len(self._bias)) if residual is None else residual
        floor = 0.0 if self._activation == "relu" else -math.inf
        layer = self._blocks, self._bias, stride, floor, residual is not None
        convolve(math.prod(size), maps, *layer, y.flatten(0, 2))
        return y if self._activation == "relu" else ACTIVATIONS[self._activation](y)

    @cached_property
    def _blocks(self) -> Tensor:
        from .loops.sparse import in_blocks

        return in_blocks(self._weight)


class SparseConv(FusedConv):
    @cached_property
    def _product(self) -> SparseProduct | None:
        stride, side = self.geometry[1][0], self.weight.shape[-1]
        plain = (side // 2,) * 2, (stride,) * 2, (1, 1), 1
        if self.geometry == plain and self.weight.shape[2] == side and side % 2:
            return SparseProduct(self.weight, self.exact_bias, stride, self.activation, self.device)
        return None

    def forward(self, x: Tensor, residual: Any = None, reuse: bool = False) -> Tensor:
        if self.onednn and self._product and (residual is None or self._fits(x, residual)):
            x = x.to(self.dtype).contiguous(memory_format=self.layout)
            if self._product.gains(pixels := x.permute(0, 2, 3, 1)):
                if residual is not None:
                    residual = (residual if reuse else residual.clone()).permute(0, 2, 3, 1)
                return self._product(pixels, residual).permute(0, 3, 1, 2)
        return super().forward(x, residual, reuse)


class SparseLinear(FusedLinear):
    def __init__(self, weight: Tensor, bias: Tensor, activation: str, device: Device) -> None:
        super().__init__(weight, bias, activation, device)
        kernel = self.weight[..., None, None]
        self._product = SparseProduct(kernel, bias.detach(), 1, activation, device)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype).contiguous()
        if self._product.gains(pixels := x.view(1, 1, -1, x.shape[-1])):
            return self._product(pixels).view(*x.shape[:-1], -1)
        return super().forward(x)
