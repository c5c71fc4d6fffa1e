"""Layers that do a product, its bias, a residual sum and an activation in one pass over memory.

On x86 they call the oneDNN operators that `torch.compile` would, and so need no compiler and accept
any input size. On CUDA they call cuDNN's fused convolutions. Elsewhere they are ordinary torch.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..runtime.device import Device
from .x86.processor import has_onednn

ACTIVATIONS: dict[str, Any] = {
    "none": lambda x: x,
    "relu": F.relu_,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
}


class PackedWeight:
    """A weight in the blocked layout that oneDNN wants for an input of a given shape.

    The layout depends on the shape and the thread count, and given the wrong one oneDNN converts it
    on every call, at up to 100 times the cost of the layer. There are few layouts, so all are kept.
    """

    def __init__(self, pack: Callable[[list[int]], Tensor]) -> None:
        self._pack = pack
        self._by_shape: dict[tuple[int, ...], Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def __call__(self, shape: Sequence[int]) -> Tensor:
        key = (*shape, torch.get_num_threads())
        if key not in self._by_shape:
            packed = self._pack(list(shape))
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self._by_shape[key] = self._by_layout.setdefault(layout, packed)
        return self._by_shape[key]


class FusedConv(nn.Module):
    """`activation(conv(x) + residual)` in two or three dimensions, channels-last."""

    def __init__(
        self, conv: Any, weight: Tensor, bias: Tensor, activation: str, device: Device
    ) -> None:
        super().__init__()
        self.activation, self.dtype, self.onednn = activation, device.dtype, has_onednn(device)
        self.device = device
        self.layout = torch.channels_last if weight.ndim == 4 else torch.channels_last_3d
        self.cudnn = (
            device.torch.type == "cuda"
            and (activation, weight.ndim, conv.groups) == ("relu", 4, 1)
            and conv.in_channels % 8 == 0
            and _cudnn_fuses(device)
        )
        # Not parameters, so that converting the module around them leaves them as they are.
        weight, bias = weight.detach(), bias.detach()
        self.geometry = geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.weight = weight = weight.to(device.torch, self.dtype, memory_format=self.layout)
        self.bias = bias.to(device.torch, self.dtype)
        # Rounded biases cost ResNet-50 as much accuracy as rounded weights. One kernel takes these.
        self.exact_bias = bias
        self.packed = PackedWeight(
            lambda shape: torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, shape)
        )

    def forward(self, x: Tensor, residual: Any = None, reuse: bool = False) -> Tensor:
        """With `reuse`, the result may overwrite `residual`."""
        x = x.to(self.dtype).contiguous(memory_format=self.layout)
        fusable = len(x) > 0 and (residual is None or self._fits(x, residual))
        padding, stride, dilation, groups = self.geometry
        if self.onednn and fusable:
            bias = self.exact_bias if residual is None else self.bias
            ops, conv = torch.ops.mkldnn, (self.packed(x.shape), bias, *self.geometry)
            if residual is None:
                return ops._convolution_pointwise(x, *conv, self.activation, [], "none")
            after: Any = ("add", None, "relu" if self.activation == "relu" else None, [], None)
            if reuse:
                return ops._convolution_pointwise_.binary(residual, x, *conv, *after)
            return ops._convolution_pointwise.binary(x, residual, *conv, *after)
        rest = (self.bias, stride, padding, dilation, groups)
        if self.cudnn and fusable:
            if residual is None:
                return torch.cudnn_convolution_relu(x, self.weight, *rest)
            return torch.cudnn_convolution_add_relu(x, self.weight, residual, 1, *rest)
        y = (F.conv2d if x.ndim == 4 else F.conv3d)(x, self.weight, *rest)
        return ACTIVATIONS[self.activation](y if residual is None else y + residual)

    def _fits(self, x: Tensor, residual: Any) -> bool:
        """Whether the sum can be fused: kernels neither broadcast nor convert the residual."""
        axes = zip(x.shape[2:], self.weight.shape[2:], *self.geometry[:3], strict=True)
        size = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, pad, step, gap in axes]
        return (
            self.activation != "gelu"
            and isinstance(residual, Tensor)
            and residual.dtype == self.dtype
            and residual.shape == (len(x), len(self.bias), *size)
            and residual.is_contiguous(memory_format=self.layout)
        )


@cache
def _cudnn_fuses(device: Device) -> bool:
    """Whether cuDNN's fused convolutions work on this card, and are no slower than plain ones.

    Their ReLU may turn NaN into 0. That would hide an overflow, which only float16 has.
    """
    random = torch.Generator().manual_seed(0)
    x, weight = (
        (torch.randn(shape, generator=random) * scale).to(
            device.torch, device.dtype, memory_format=torch.channels_last
        )
        for shape, scale in (((8, 128, 64, 64), 1), ((128, 128, 3, 3), 0.03))
    )
    rest: Any = (weight[:, 0, 0, 0] * 10, (1, 1), (1, 1), (1, 1), 1)

    def plain() -> list[Tensor]:
        return [F.conv2d(x, weight, *rest).relu_(), F.conv2d(x, weight, *rest).add_(x).relu_()]

    def fused() -> list[Tensor]:
        summed = torch.cudnn_convolution_add_relu(x, weight, x, 1, *rest)
        return [torch.cudnn_convolution_relu(x, weight, *rest), summed]

    def seconds(layers: Callable[[], object]) -> float:
        start = device.mark()
        layers()
        (end := device.mark()).wait()
        return end.since(start)

    if device.dtype == torch.float16:
        x[0, 0, 0, 0] = torch.nan
    try:
        pairs = zip(fused(), plain(), strict=True)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        return False
    if not all(torch.allclose(*pair, 0.02, 0.05, equal_nan=True) for pair in pairs):
        return False
    ours, theirs = (min(seconds(each) for _ in range(5)) for each in (fused, plain))
    return ours < 1.5 * theirs  # with a margin, so that workers on like cards choose alike


def halving_max_pool(x: Tensor) -> Tensor:
    """`max_pool2d(x, 3, 2, 1)` on x86, without the indices that torch works out."""
    from .x86.loops.maps import max_pool

    count, channels, height, width = x.shape
    result = x.new_empty(count, (height + 1) // 2, (width + 1) // 2, channels)
    max_pool(count * result.shape[1], x.permute(0, 2, 3, 1).contiguous(), result)
    return result.permute(0, 3, 1, 2)


class FusedLinear(nn.Module):
    """`activation(x @ weight.T + bias)`."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, activation: str, device: Device
    ) -> None:
        super().__init__()
        self.activation, self.dtype, self.onednn = activation, device.dtype, has_onednn(device)
        self.weight = weight = weight.detach().to(device.torch, self.dtype).contiguous()
        self.bias = None if bias is None else bias.detach().to(device.torch, self.dtype)
        self.packed = PackedWeight(
            lambda rows: torch.ops.mkldnn._reorder_linear_weight(weight, *rows)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if not self.onednn or x.numel() == 0:
            return ACTIVATIONS[self.activation](F.linear(x, self.weight, self.bias))
        weight = self.packed([x.numel() // x.shape[-1]])
        name, _, form = self.activation.partition("_")
        return torch.ops.mkldnn._linear_pointwise(x, weight, self.bias, name, [], form or "none")
