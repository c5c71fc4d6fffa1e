"""Running the convolutions of a tuned residual network in 8-bit integers, with AVX-512 VNNI."""

from typing import Any

import torch
from torch import Tensor, fx, nn

from .kernels import FusedConv
from .patterns import convert_for, first_block, layer_of

PIECE = 1 << 16
Coding = tuple[float, int]  # a uint8 q stands for (q - zero) * step


class Int8Conv(nn.Module):
    """A `FusedConv` from uint8 to uint8, with a step for each output channel of its weights."""

    def __init__(self, conv: FusedConv, source: Coding, result: Coding, residual: Coding) -> None:
        super().__init__()
        weight = conv.weight.float()
        self.steps = steps = (weight.abs().amax((1, 2, 3)) / 127).clamp(min=1e-12)
        integers = (weight / steps.view(-1, 1, 1, 1)).round().to(torch.int8).contiguous()
        self.zeros = torch.zeros(len(steps), dtype=torch.int64)
        self.bias, self.activation = conv.exact_bias, conv.activation
        self.source, self.result, self.residual = source, result, residual
        padding, stride, dilation, groups = conv.geometry
        self.geometry = (stride, padding, dilation, groups)
        # Left plain, as `qconv_prepack` often picks a layout that the kernel then has to undo.
        self.weight = integers.to_mkldnn()

    def forward(self, x: Tensor, residual: Tensor | None = None, reuse: bool = False) -> Tensor:
        conv = torch.ops.onednn.qconv2d_pointwise
        first = (x, *self.source, self.weight, self.steps, self.zeros)
        then = (self.bias, *self.geometry, *self.result, None)
        last: Any = (self.activation, [], "")
        if residual is None:
            return conv(*first, *then, *last)
        total = residual if reuse else residual.clone()  # the kernel always sums in place
        return conv.binary(*first, total, *then, *self.residual, "sum", 1.0, *last)


def _encode(x: Tensor, step: float, zero: int) -> Tensor:
    values = x.permute(0, 2, 3, 1).contiguous()
    codes = torch.empty(values.shape, dtype=torch.uint8)
    # Adding 2**23 rounds a float32 and leaves the integer in its low bits, which is twice as fast
    # as converting it. The pieces fit in cache.
    for piece, out in zip(values.view(-1).split(PIECE), codes.view(-1).split(PIECE), strict=True):
        shifted = torch.mul(piece.float(), 1 / step).add_(2**23 + zero).clamp_(2**23, 2**23 + 255)
        out.copy_(shifted.view(torch.int32))
    return codes.permute(0, 3, 1, 2)


def _decode(q: Tensor, step: float, zero: int, dtype: torch.dtype) -> Tensor:
    x = q.to(dtype)
    return (x.sub_(zero) if zero else x).mul_(step)


class _Ranges(fx.Interpreter):
    """Runs a graph and notes the least and greatest value of each tensor."""

    def __init__(self, network: fx.GraphModule) -> None:
        super().__init__(network)
        self.ranges: dict[fx.Node, tuple[float, float]] = {}

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        if isinstance(value, Tensor):
            low, high = self.ranges.get(n, (0.0, 0.0))
            self.ranges[n] = min(low, float(value.amin())), max(high, float(value.amax()))
        return value

    def coding(self, node: fx.Node) -> Coding:
        low, high = self.ranges[node]
        step = max(high - low, 1e-6) / 255
        return step, round(-low / step)


@torch.inference_mode()
def quantize(network: fx.GraphModule, images: Tensor) -> None:
    """Convert a result of `tune` in place, with the ranges that (B, 3, H, W) `images` give.

    The stem and first block stay as they are: eight bits would lose faint detail there.
    """
    observed, graph = _Ranges(network), network.graph
    for image in images.split(1):
        observed.run(image)
    kept = first_block(graph)
    chosen = [n for n in graph.nodes if isinstance(layer_of(n), FusedConv) and n not in kept]
    dtype = layer_of(chosen[0]).dtype
    for node in chosen:
        inputs = [observed.coding(each) for each in node.all_input_nodes]
        layer = Int8Conv(layer_of(node), inputs[0], observed.coding(node), inputs[-1])
        network.add_module(str(node.target), layer)
    for node in observed.ranges:
        crossing = [user for user in node.users if (user in chosen) != (node in chosen)]
        if node in chosen:
            convert_for(crossing, node, _decode, *observed.coding(node), dtype)
        else:
            convert_for(crossing, node, _encode, *observed.coding(node))
    network.recompile()
