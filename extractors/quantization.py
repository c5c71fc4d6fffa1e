"""Running the convolutions of a tuned residual network in 8-bit integers, with AVX-512 VNNI."""

from typing import Any

import torch
from torch import Tensor, fx, nn

from .kernels import FusedConv
from .tuning import layer_of

# Room above the largest activation in the calibration images.
HEADROOM = 1.0

Coding = tuple[float, int]  # a uint8 q stands for (q - zero) * step


class Int8Conv(nn.Module):
    """A `FusedConv` from uint8 to uint8, with a step for each output channel of its weights."""

    def __init__(self, conv: FusedConv, source: Coding, result: Coding, residual: Coding) -> None:
        super().__init__()
        weight = conv.weight.float()
        self.steps = steps = (weight.abs().amax((1, 2, 3)) / 127).clamp(min=1e-12)
        integers = (weight / steps.view(-1, 1, 1, 1)).round().to(torch.int8).contiguous()
        self.zeros = torch.zeros(len(steps), dtype=torch.int64)
        self.bias, self.activation = conv.bias.float(), conv.activation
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
        total = residual if reuse else residual.clone()
        return conv.binary(*first, total, *then, *self.residual, "sum", 1.0, *last)


def _encode(x: Tensor, step: float, zero: int) -> Tensor:
    return x.float().mul(1 / step).add_(zero + 0.5).clamp_(0, 255).to(torch.uint8)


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
        step = max(high - low, 1e-6) * HEADROOM / 255
        return step, round(-low * HEADROOM / step)


@torch.inference_mode()
def quantize(network: fx.GraphModule, images: Tensor) -> None:
    """Convert a result of `tune` in place, with the ranges that (B, 3, H, W) `images` give.

    The first convolution, which sees three channels and gains little, stays as it is.
    """
    observed, graph = _Ranges(network), network.graph
    for image in images.split(1):
        observed.run(image)
    chosen = [node for node in graph.nodes if isinstance(layer_of(node), FusedConv)][1:]
    encoded: dict[fx.Node, fx.Node] = {node: node for node in chosen}
    for node in chosen:
        conv, inputs, result = layer_of(node), node.all_input_nodes, observed.coding(node)
        codings = [observed.coding(each) for each in inputs]
        network.add_module(str(node.target), Int8Conv(conv, codings[0], result, codings[-1]))
        for each, coding in zip(inputs, codings, strict=True):
            if each not in encoded:
                with graph.inserting_before(node):
                    encoded[each] = graph.call_function(_encode, (each, *coding))
            node.replace_input_with(each, encoded[each])
        if others := [user for user in node.users if user not in chosen]:
            with graph.inserting_after(node):
                decoded = graph.call_function(_decode, (node, *result, conv.dtype))
            for user in others:
                user.replace_input_with(node, decoded)
    network.recompile()
