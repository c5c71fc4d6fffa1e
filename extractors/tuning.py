"""Rewriting a network for inference: batch norm folded, layers fused, channels-last, half precision."""

import inspect
import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F

from .device import Device
from .kernels import FusedConv, FusedLinear

ADDITIONS = (operator.add, operator.iadd, torch.add, "add", "add_")
RELUS = (F.relu, F.relu_, torch.relu, torch.relu_, "relu", "relu_")
# By name, as torchvision, timm and detectron2 each have a class of their own.
PLAIN_NORMS = ("BatchNorm2d", "SyncBatchNorm", "FrozenBatchNorm2d")


def tune(module: nn.Module, device: Device) -> nn.Module:
    """A module that computes `module(x)` on the device, in `device.dtype`. It uses `module` up.

    Only calling the result is supported, so tune separately the parts that are called separately.
    Where `forward` cannot be traced, the submodules are tuned instead.
    """
    module.eval().requires_grad_(False)
    tuned = _rewrite(module, device)
    if tuned is None:
        tuned = module
        _rewrite_children(module, device)
    return tuned.to(device.torch, device.dtype)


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
    if not any(isinstance(each, nn.Conv2d | nn.Linear) for each in module.modules()):
        return None
    # A trace would fix the branches that depend on further arguments.
    kinds = [each.kind for each in inspect.signature(module.forward).parameters.values()]
    if kinds != [inspect.Parameter.POSITIONAL_OR_KEYWORD]:
        return None
    is_layer = type(module) in (nn.Conv2d, nn.Linear)
    if is_layer and not _is_fusable(module):
        return None
    root = nn.Sequential(module) if is_layer else module
    try:
        traced = fx.GraphModule(root, _Tracer().trace(root))
    except Exception:  # a forward that branches on its input can raise anything
        return None
    for node in list(traced.graph.nodes):
        if isinstance(_layer(node), nn.Identity | nn.Dropout) and len(node.args) == 1:
            node.replace_all_uses_with(node.args[0])
            traced.graph.erase_node(node)
    for node in list(traced.graph.nodes):
        if node.op == "call_module" and len(node.args) == 1 and _is_fusable(_layer(node)):
            _fuse(traced, node, device)
    _reuse_residuals(traced.graph)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced


def _fuse(traced: fx.GraphModule, node: fx.Node, device: Device) -> None:
    """Replace a convolution or linear layer, and what follows it alone, by one fused layer."""
    layer, chain, arguments = _layer(node), [node], node.args
    weight, bias = layer.weight.float(), layer.bias
    if isinstance(layer, nn.Conv2d):
        bias = weight.new_zeros(len(weight)) if bias is None else bias.float()
        if (after := _only_user(node)) and (affine := _affine(after)):
            weight, bias = weight * affine[0].view(-1, 1, 1, 1), bias * affine[0] + affine[1]
            chain.append(after)
        if (after := _only_user(chain[-1])) and _is_sum(after):
            arguments += tuple(each for each in after.args if each is not chain[-1])
            chain.append(after)
    after = _only_user(chain[-1])
    activation = _activation(after) if after else "none"
    if after and activation != "none":
        chain.append(after)
    name = f"fused_{node.name}"
    if isinstance(layer, nn.Conv2d):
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
        if isinstance(_layer(node), FusedConv) and len(node.args) == 2:
            x, residual = node.args
            involved = (residual, *residual.users)
            if x is not residual and all(
                each in done and isinstance(_layer(each), FusedConv) for each in involved
            ):
                node.kwargs = {"reuse": True}


def _layer(node: fx.Node) -> Any:
    owner = node.graph.owning_module
    return owner.get_submodule(str(node.target)) if owner and node.op == "call_module" else None


def _only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _is_fusable(layer: Any) -> bool:
    if type(layer) is nn.Conv2d:
        return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return type(layer) is nn.Linear


def _is_norm(layer: Any) -> bool:
    return type(layer).__name__ in PLAIN_NORMS and layer.running_mean is not None


def _is_sum(node: fx.Node) -> bool:
    return node.target in ADDITIONS and len(node.all_input_nodes) == 2 and not node.kwargs


def _affine(node: fx.Node) -> tuple[Tensor, Tensor] | None:
    """The gain and offset of each channel, if the node is a batch norm."""
    if _is_norm(norm := _layer(node)):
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
    layer = _layer(node)
    if type(layer) is nn.ReLU or (layer is None and node.target in RELUS):
        return "relu"
    return "gelu" if type(layer) is nn.GELU and layer.approximate == "none" else "none"
