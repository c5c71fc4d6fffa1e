"""3 x 3 convolutions with a quarter of the multiplications (Lavin and Gray, 2016).

Without AMX, oneDNN's direct kernels run at the processor's limit: only less arithmetic is faster.
F(4 x 4, 3 x 3) gets a 4 x 4 tile of the result from 36 products in place of 144.
"""

import math
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .device import Device
from .kernels import ACTIVATIONS, FusedConv

TILE, SPAN = 4, 6  # pixels along a tile's side, in the result and in the input
# With these, the tiles' transforms are exact in bfloat16, and add less error than with (2, -2).
POINTS = np.array([1, 0, -1, 2, -0.5])
# Below these, the transforms cost as much as they save.
LEAST_CHANNELS, LEAST_PIXELS, LEAST_PRODUCTS = 128, 196, 1 << 25
STRIP = 256  # tiles at a time, so that they stay in the cache


@cache
def _transforms(dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The paper's A^T (16, 36), G (36, 9) and B^T (36, 36), for flattened tiles."""

    def evaluation(terms: int) -> Any:
        """Of a polynomial, at the points and at infinity."""
        return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])

    scale = np.append(np.polyval(np.polyder(np.poly(POINTS)), POINTS), 1)[:, None]
    inverse = (np.linalg.inv(evaluation(SPAN)).T * scale).round(9)
    lines = evaluation(TILE).T, evaluation(3) / scale, inverse
    a, g, b = (torch.from_numpy(np.kron(line, line)).contiguous() for line in lines)
    return a.to(dtype), g.float(), b.to(dtype)


def suits_winograd(conv: Any, device: Device) -> bool:
    shape = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups
    return (
        device.bound_by_arithmetic
        and shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and min(conv.in_channels, conv.out_channels) >= LEAST_CHANNELS
    )


class WinogradConv(FusedConv):
    """A `FusedConv` that goes by tiles where its input is large enough to gain."""

    def forward(self, x: Tensor, residual: Any = None, reuse: bool = False) -> Tensor:
        count, channels, height, width = x.shape
        down, across = math.ceil(height / TILE), math.ceil(width / TILE)
        pixels, tiles = count * height * width, count * down * across
        enough = pixels >= max(LEAST_PIXELS, LEAST_PRODUCTS / channels / len(self.bias))
        if not enough or 2 * pixels < tiles * TILE**2:  # or the tiles are mostly padding
            return super().forward(x, residual, reuse)
        border = (0, 0, 1, 1 + across * TILE - width, 1, 1 + down * TILE - height)
        padded = F.pad(x.to(self.dtype).permute(0, 2, 3, 1), border)
        sources = padded.unfold(1, SPAN, TILE).unfold(2, SPAN, TILE).movedim(3, -1)
        y = padded.new_empty(count, down * TILE, across * TILE, len(self.bias))
        targets = y.unfold(1, TILE, TILE).unfold(2, TILE, TILE).movedim(3, -1)
        axis, parts = int(count == 1), math.ceil(tiles / STRIP)
        strips = zip(sources.chunk(parts, axis), targets.chunk(parts, axis), strict=True)
        for source, target in strips:
            target.copy_(self._convolve(source.reshape(-1, SPAN**2, channels)).view(target.shape))
        y = y[:, :height, :width].contiguous().permute(0, 3, 1, 2)
        return ACTIVATIONS[self.activation](y if residual is None else y + residual)

    def _convolve(self, tiles: Tensor) -> Tensor:
        """(T, 36, in channels) to (T, 16, out channels). Each step rounds once."""
        a, _, b = _transforms(self.dtype)
        count = len(tiles)
        values = b.expand(count, -1, -1).bmm(tiles).view(1, 1, count, -1)
        products = self._multiply(values.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return a.expand(count, -1, -1).bmm(products.view(count, SPAN**2, -1))

    @cached_property
    def _multiply(self) -> Any:
        """The 36 matrix products, as one grouped 1 x 1 convolution."""
        weight = _transforms(self.dtype)[1] @ self.weight.float().flatten(0, 1).flatten(1).T
        # The first product, of the point 1, counts once in every pixel, so it carries the bias.
        bias = F.pad(self.exact_bias, (0, (SPAN**2 - 1) * len(self.bias)))
        weight = weight.view(len(bias), -1, 1, 1)
        grouped = nn.Conv2d(SPAN**2, SPAN**2, 1, groups=SPAN**2, device="meta")
        return FusedConv(grouped, weight, bias, "none", self.device).forward
