"""Running tuned layers in 8-bit integers, with AVX-512 VNNI."""

from typing import Any

import torch
from torch import Tensor, fx, nn

from ...runtime.device import Device
from ..kernels import FusedConv
from ..patterns import convert_for, layer_of
from .processor import is_bound_by_arithmetic
from .winograd import WinogradConv

Coding = tuple[float, int]  # a uint8 q stands for (q - zero) * step


class Int8Conv(nn.Module):
    """A `FusedConv` of uint8 codes, with a step for each output channel of its weights.

    Without a coding for the result, that has the type that `conv` gave.
    """

    def __init__(
        self, conv: FusedConv, source: Coding, result: Coding | None, residual: Coding
    ) -> None:
        super().__init__()
        weight = conv.weight.float()
        self.steps = steps = (weight.abs().amax((1, 2, 3)) / 127).clamp(min=1e-12)
        integers = (weight / steps.view(-1, 1, 1, 1)).round().to(torch.int8).contiguous()
        self.zeros = torch.zeros(len(steps), dtype=torch.int64)
        self.bias, self.activation = conv.exact_bias, conv.activation
        self.source, self.residual = source, residual
        self.result = (*result, None) if result else (1.0, 0, conv.dtype)
        padding, stride, dilation, groups = conv.geometry
        self.geometry = (stride, padding, dilation, groups)
        # Left plain, as `qconv_prepack` often picks a layout that the kernel then has to undo.
        self.weight = integers.to_mkldnn()

    def forward(
        self, x: Tensor, residual: Any = None, reuse: bool = False, source: Coding | None = None
    ) -> Tensor:
        conv = torch.ops.onednn.qconv2d_pointwise
        first = (x, *(source or self.source), self.weight, self.steps, self.zeros)
        then = (self.bias, *self.geometry, *self.result)
        last: Any = (self.activation, [], "")
        if residual is None:
            return conv(*first, *then, *last)
        total = residual if reuse else residual.clone()  # the kernel always sums in place
        return conv.binary(*first, total, *then, *self.residual, "sum", 1.0, *last)


class Int8Linear(nn.Module):
    """A `FusedLinear` of (B, tokens, C) floats, which it codes by their own range."""

    def __init__(self, weight: Tensor, bias: Tensor, activation: str, device: Device) -> None:
        super().__init__()
        shape = nn.Conv2d(1, 1, 1, device="meta")
        conv = FusedConv(shape, weight[..., None, None], bias, activation, device)
        self.conv, self.dtype = Int8Conv(conv, (1.0, 0), None, (1.0, 0)), device.dtype

    def forward(self, x: Tensor) -> Tensor:
        step, zero = _coding(float(x.amin()), float(x.amax()))
        codes = _rescale(x.mT[:, :, None], 1 / step, float(zero), torch.uint8)
        return self.conv(codes, source=(step, zero))[:, :, 0].mT


def _coding(low: float, high: float) -> Coding:
    low, high = min(low, 0), max(high, 0)
    step = max(high - low, 1e-6) / 255
    return step, round(-low / step)


def _rescale(x: Tensor, gain: float, offset: float, dtype: torch.dtype) -> Tensor:
    """`x * gain + offset` in another type, rounded and for uint8 clipped."""
    from .loops.maps import rescale

    values = x.permute(0, 2, 3, 1).contiguous()
    result = torch.empty_like(values, dtype=dtype)
    rescale(values[..., 0].numel(), values.flatten(0, 2), gain, offset, result.flatten(0, 2))
    return result.permute(0, 3, 1, 2)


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
        return _coding(*self.ranges[node])


def _worth_coding(graph: fx.Graph) -> list[fx.Node]:
    """The convolutions to run in eight bits. In the first stage, those would lose faint detail."""
    convs = [node for node in graph.nodes if isinstance(layer_of(node), FusedConv)]
    # A stage begins with whatever reads the input of its shortcut.
    shortcuts = [node for node in convs if layer_of(node).activation == "none"]
    starts = [[each.args[0] for each in convs].index(node.args[0]) for node in shortcuts]
    device = layer_of(convs[0]).device
    if device.dtype != torch.bfloat16 or not is_bound_by_arithmetic(device):
        return convs[starts[-3] :]
    # In bfloat16, going by tiles and skipping the last stage's zeros both take less time.
    return [n for n in convs[starts[-3] : starts[-1]] if not isinstance(layer_of(n), WinogradConv)]


@torch.inference_mode()
def quantize(network: fx.GraphModule, images: Tensor) -> None:
    """Convert a result of `tune` in place, with the ranges that (B, 3, H, W) `images` give."""
    observed, graph = _Ranges(network), network.graph
    for image in images.split(1):
        observed.run(image)
    chosen = _worth_coding(graph)
    dtype = layer_of(chosen[0]).dtype
    # Where only floats are wanted, a kernel that adds no residual can give them itself.
    coded = [n for n in chosen if len(n.args) == 2 or any(user in chosen for user in n.users)]
    for node in chosen:
        inputs = [observed.coding(each) for each in node.all_input_nodes]
        result = observed.coding(node) if node in coded else None
        layer = Int8Conv(layer_of(node), inputs[0], result, inputs[-1])
        network.add_module(str(node.target), layer)
    for node in observed.ranges:
        crossing = [user for user in node.users if (user in chosen) != (node in coded)]
        step, zero = observed.coding(node)
        if node in coded:
            convert_for(crossing, node, _rescale, step, -step * zero, dtype)
        else:
            convert_for(crossing, node, _rescale, 1 / step, float(zero), torch.uint8)
    network.recompile()
