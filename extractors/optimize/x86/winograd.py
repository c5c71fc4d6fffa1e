"""3 x 3 convolutions with a quarter of the multiplications (Lavin and Gray, 2016).

Without AMX, oneDNN's direct kernels run at the processor's limit: only less arithmetic is faster.
F(4 x 4, 3 x 3) gets a 4 x 4 tile of the result from 36 products in place of 144.
"""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...runtime.device import Device
from ..kernels import ACTIVATIONS, FusedConv
from .loops import WIDTH
from .processor import is_bound_by_arithmetic

TILE, TERMS = 4, 36  # pixels along a tile's side; products for a tile
POINTS = np.array([1, 0, -1, 2, -0.5])  # they add less rounding error than with (2, -2)
# Below these, the transforms and the fourfold weights cost as much as is saved.
LEAST_CHANNELS, LEAST_PIXELS = 64, 49
STRIP = 256  # tiles at a time for each thread, so that they stay in the cache


def suits_winograd(conv: Any, device: Device) -> bool:
    shape = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups
    sides = conv.in_channels, conv.out_channels
    return (
        is_bound_by_arithmetic(device)
        and shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and all(channels >= LEAST_CHANNELS and channels % WIDTH == 0 for channels in sides)
    )


class WinogradConv(FusedConv):
    """Goes by tiles where its input is large enough to gain. It rounds their terms and products."""

    def forward(self, x: Tensor, residual: Any = None, reuse: bool = False) -> Tensor:
        from .loops.tiles import gather, scatter

        count, channels, height, width = x.shape
        each = math.ceil(height / TILE) * math.ceil(width / TILE)
        if not count or height * width < max(LEAST_PIXELS, each * TILE**2 / 2):  # mostly padding
            return super().forward(x, residual, reuse)
        maps = x.to(self.dtype).permute(0, 2, 3, 1).contiguous()
        y = maps.new_empty(count, height, width, len(self.bias))
        relu = residual is None and self.activation == "relu"
        strips = math.ceil(count * each / STRIP / torch.get_num_threads())
        for first, stop in pairwise(count * each * strip // strips for strip in range(strips + 1)):
            terms = maps.new_empty(stop - first, TERMS, channels)
            scatter(len(terms), first, maps, terms)
            gather(len(terms), first, self._multiply(terms), y, 0.0 if relu else -math.inf)
        y = y.permute(0, 3, 1, 2)
        return y if relu else ACTIVATIONS[self.activation](y if residual is None else y + residual)

    def _multiply(self, terms: Tensor) -> Tensor:
        """(T, 36, in channels) to (T, 36, out channels)."""
        products = self._grouped(terms.view(1, 1, len(terms), -1).permute(0, 3, 1, 2))
        return products.permute(0, 2, 3, 1).view(len(terms), TERMS, -1)

    @cached_property
    def _grouped(self) -> Any:
        """The 36 matrix products, as one grouped 1 x 1 convolution."""
        # The paper's G: a polynomial's values at the points and at infinity.
        values = np.vander(POINTS, 3, increasing=True)
        values /= np.polyval(np.polyder(np.poly(POINTS)), POINTS)[:, None]
        line = torch.from_numpy(np.vstack([values, [0, 0, 1]])).float().contiguous()
        weight = torch.kron(line, line) @ self.weight.float().flatten(0, 1).flatten(1).T
        # The first product, of the point 1, counts once in every pixel, so it carries the bias.
        bias = F.pad(self.exact_bias, (0, (TERMS - 1) * len(self.bias)))
        weight = weight.view(len(bias), -1, 1, 1)
        grouped = nn.Conv2d(TERMS, TERMS, 1, groups=TERMS, device="meta")
        return FusedConv(grouped, weight, bias, "none", self.device).forward
