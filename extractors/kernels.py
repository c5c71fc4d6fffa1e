"""Layers that do a product, its bias, a residual sum and an activation in one pass over memory.

On x86 they call the oneDNN operators that `torch.compile` would, with weights laid out once, and so
need no compiler and accept any input size. Elsewhere they are ordinary torch.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .device import Device

ACTIVATIONS: dict[str, Any] = {"none": lambda x: x, "relu": F.relu_, "gelu": F.gelu}


class FusedConv(nn.Module):
    """`activation(conv(x) + residual)`, channels-last, with `weight` and `bias` in float32."""

    def __init__(
        self, conv: nn.Conv2d, weight: Tensor, bias: Tensor, activation: str, device: Device
    ) -> None:
        super().__init__()
        self.activation = activation
        self.dtype = device.dtype
        self.onednn = device.onednn
        self.padding: Any = conv.padding
        self.stride, self.dilation, self.groups = conv.stride, conv.dilation, conv.groups
        self.geometry = (self.padding, self.stride, self.dilation, self.groups)
        self.weight = weight.to(device.torch, self.dtype, memory_format=torch.channels_last)
        self.bias = bias.to(device.torch, self.dtype)
        if self.onednn:
            typical = [1, conv.in_channels, 56, 56]
            self.weight = torch.ops.mkldnn._reorder_convolution_weight(
                self.weight, *self.geometry, typical
            )

    def forward(self, x: Tensor, residual: Tensor | None = None, reuse: bool = False) -> Tensor:
        """With `reuse`, the result may overwrite `residual`."""
        x = x.to(self.dtype).contiguous(memory_format=torch.channels_last)
        if not self.onednn:
            y = F.conv2d(
                x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
            )
            return ACTIVATIONS[self.activation](y if residual is None else y + residual)
        ops, conv = torch.ops.mkldnn, (self.weight, self.bias, *self.geometry)
        if residual is None:
            return ops._convolution_pointwise(x, *conv, self.activation, [], "none")
        if self.activation == "gelu" or not self._fits(x, residual):
            y = ops._convolution_pointwise(x, *conv, "none", [], "")
            return ACTIVATIONS[self.activation](y + residual)
        after = ("add", None, None if self.activation == "none" else self.activation, [], None)
        if reuse:
            return ops._convolution_pointwise_.binary(residual, x, *conv, *after)
        return ops._convolution_pointwise.binary(x, residual, *conv, *after)

    def _fits(self, x: Tensor, residual: Any) -> bool:
        """Whether `residual` has the output's very shape and type; oneDNN does not broadcast it."""
        axes = zip(x.shape[2:], self.weight.shape[-2:], *self.geometry[:3], strict=True)
        size = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, pad, step, gap in axes]
        return (
            isinstance(residual, Tensor)
            and residual.dtype == self.dtype
            and residual.shape == (len(x), len(self.bias), *size)
            and residual.is_contiguous(memory_format=torch.channels_last)
        )


class FusedLinear(nn.Module):
    """`activation(x @ weight.T + bias)`."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, activation: str, device: Device
    ) -> None:
        super().__init__()
        self.activation = activation
        self.dtype = device.dtype
        self.onednn = device.onednn
        self.weight = weight.detach().to(device.torch, self.dtype).contiguous()
        self.bias = None if bias is None else bias.detach().to(device.torch, self.dtype)
        if self.onednn:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if not self.onednn:
            return ACTIVATIONS[self.activation](F.linear(x, self.weight, self.bias))
        if x.numel() == 0:
            return x.new_empty(*x.shape[:-1], self.weight.shape[0])
        return torch.ops.mkldnn._linear_pointwise(
            x, self.weight, self.bias, self.activation, [], "none"
        )
