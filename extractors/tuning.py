"""Rewriting a network for inference: norms folded, layers fused, channels-last, half precision."""

import inspect
import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F

from .attention import has_fast_attention, with_fast_attention
from .device import Device
from .kernels import FusedConv, FusedLinear

CONVS = (nn.Conv2d, nn.Conv3d)
ADDITIONS = (operator.add, operator.iadd, torch.add, "add", "add_")
RELUS = (F.relu, F.relu_, torch.relu, torch.relu_, "relu", "relu_")
# By name, as torchvision, timm and detectron2 each have a class of their own.
PLAIN_NORMS = ("BatchNorm2d", "BatchNorm3d", "SyncBatchNorm", "FrozenBatchNorm2d")


def tune(module: nn.Module, device: Device) -> nn.Module:
    """A module that computes `module(x)` on the device, in `device.dtype`. It uses `module` up.

    Only calling the result is supported, so tune separately the parts that are called separately.
    Where `forward` cannot be traced, the submodules are tuned instead.
    """
    module.eval().requires_grad_(False)
    each: Any
    for each in list(module.modules()):
        if isinstance(each, nn.Conv2d) and hasattr(each, "norm") and hasattr(each, "activation"):
            _unbundle(each)
    attends = any(getattr(each, "fused_attn", False) for each in module.modules())  # timm's mark
    tuned: Any = _rewrite(module, device)
    if tuned is None:
        tuned = module
        _rewrite_children(module, device)
    if attends and not has_fast_attention(device.torch, device.dtype):
        tuned.forward = with_fast_attention(tuned.forward)
    return tuned.to(device.torch, device.dtype)


def _unbundle(conv: Any) -> None:
    """Make traceable detectron2's convolution, which holds its own norm and activation."""
    shape = (conv.in_channels, conv.out_channels, conv.kernel_size, conv.stride, conv.padding)
    conv.plain = nn.Conv2d(*shape, conv.dilation, conv.groups, device="meta")
    conv.plain.weight, conv.plain.bias = conv.weight, conv.bias

    def forward(x: Tensor) -> Tensor:
        for step in (conv.plain, conv.norm, conv.activation):
            x = x if step is None else step(x)
        return x

    conv.forward = forward


def _rewrite_children(module: nn.Module, device: Device) -> None:
    for child in module.children():
        if (tuned := _rewrite(child, device)) is None:
            _rewrite_children(child, device)
        else:
            # The child stays, as its parent may read its attributes.
            child.forward = tuned.to(device.torch, device.dtype).forward


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return _is_norm(module) or super().is_leaf_module(module, name)


def _rewrite(module: nn.Module, device: Device) -> fx.GraphModule | None:
    if not any(isinstance(each, (*CONVS, nn.Linear)) for each in module.modules()):
        return None
    # A trace would fix the branches that depend on further arguments.
    kinds = [each.kind for each in inspect.signature(module.forward).parameters.values()]
    if kinds != [inspect.Parameter.POSITIONAL_OR_KEYWORD]:
        return None
    if _Tracer().is_leaf_module(module, "") and not _is_fusable(module):
        return None
    root = nn.Sequential(module)
    try:
        traced = fx.GraphModule(root, _Tracer().trace(root))
    except Exception:  # a forward that branches on its input can raise anything
        return None
    for node in list(traced.graph.nodes):
        if isinstance(layer_of(node), nn.Identity | nn.Dropout) and len(node.args) == 1:
            node.replace_all_uses_with(node.args[0])
            traced.graph.erase_node(node)
    for node in list(traced.graph.nodes):
        if node.op == "call_module" and len(node.args) == 1 and _is_fusable(layer_of(node)):
            _fuse(traced, node, device)
    _reuse_residuals(traced.graph)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced


def _fuse(traced: fx.GraphModule, node: fx.Node, device: Device) -> None:
    """Replace a convolution or linear layer, and what follows it alone, by one fused layer."""
    layer, chain, arguments = layer_of(node), [node], node.args
    weight, bias = layer.weight.float(), layer.bias
    if isinstance(layer, CONVS):
        bias = weight.new_zeros(len(weight)) if bias is None else bias.float()
        if (after := _only_user(node)) and (affine := _affine(after)):
            gain, offset = affine
            weight, bias = weight * gain.view(-1, *[1] * (weight.ndim - 1)), bias * gain + offset
            chain.append(after)
        if (after := _only_user(chain[-1])) and _is_sum(after):
            arguments += tuple(each for each in after.args if each is not chain[-1])
            chain.append(after)
    after = _only_user(chain[-1])
    activation = _activation(after) if after else "none"
    if after and activation != "none":
        chain.append(after)
    name = f"fused_{node.name}"
    if isinstance(layer, CONVS):
        traced.add_module(name, FusedConv(layer, weight, bias, activation, device))
    else:
        traced.add_module(name, FusedLinear(weight, bias, activation, device))
    with traced.graph.inserting_after(chain[-1]):
        chain[-1].replace_all_uses_with(traced.graph.call_module(name, arguments))
    for each in reversed(chain):
        traced.graph.erase_node(each)


def _reuse_residuals(graph: fx.Graph) -> None:
    """Let a sum overwrite its residual where that is our own tensor and nothing reads it later."""
    done = set()
    for node in graph.nodes:
        done.add(node)
        if isinstance(layer_of(node), FusedConv) and len(node.args) == 2:
            x, residual = node.args
            involved = (residual, *residual.users)
            if x is not residual and all(
                each in done and isinstance(layer_of(each), FusedConv) for each in involved
            ):
                node.kwargs = {"reuse": True}


def layer_of(node: fx.Node) -> Any:
    """The module that a node calls, or None."""
    owner = node.graph.owning_module
    return owner.get_submodule(str(node.target)) if owner and node.op == "call_module" else None


def _only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _is_fusable(layer: Any) -> bool:
    if type(layer) in CONVS:
        return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return type(layer) is nn.Linear


def _is_norm(layer: Any) -> bool:
    return type(layer).__name__ in PLAIN_NORMS and layer.running_mean is not None


def _is_sum(node: fx.Node) -> bool:
    return node.target in ADDITIONS and len(node.all_input_nodes) == 2 and not node.kwargs


def _affine(node: fx.Node) -> tuple[Tensor, Tensor] | None:
    """The gain and offset of each channel, if the node is a batch norm."""
    if _is_norm(norm := layer_of(node)):
        mean, variance = norm.running_mean, norm.running_var
        weight, bias, eps = norm.weight, norm.bias, norm.eps
    elif node.target is F.batch_norm and not node.kwargs["training"]:
        # timm's norm-and-activation layers are traced through.
        given = (*node.args[1:3], node.kwargs["weight"], node.kwargs["bias"])
        if not all(isinstance(each, fx.Node) and each.op == "get_attr" for each in given):
            return None
        owner, eps = node.graph.owning_module, node.kwargs["eps"]
        names = [str(getattr(each, "target", "")) for each in given]
        mean, variance, weight, bias = operator.attrgetter(*names)(owner)
    else:
        return None
    gain = (variance.float() + eps).rsqrt() * (1 if weight is None else weight.float())
    return gain, (0 if bias is None else bias.float()) - mean.float() * gain


def _activation(node: fx.Node) -> str:
    layer = layer_of(node)
    if type(layer) is nn.ReLU or (layer is None and node.target in RELUS):
        return "relu"
    return "gelu" if type(layer) is nn.GELU and layer.approximate == "none" else "none"
