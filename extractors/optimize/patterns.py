"""Recognising layers and operations among the nodes of a torch.fx graph."""

import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F

from .kernels import FusedConv
from .x86.loops import WIDTH

CONVS = (nn.Conv2d, nn.Conv3d)
ADDITIONS = (operator.add, operator.iadd, torch.add, "add", "add_")
RELUS = (F.relu, F.relu_, torch.relu, torch.relu_, "relu", "relu_")
# By name, as torchvision, timm and detectron2 each have a class of their own.
PLAIN_NORMS = ("BatchNorm2d", "BatchNorm3d", "SyncBatchNorm", "FrozenBatchNorm2d")


def first_block(graph: fx.Graph) -> list[fx.Node]:
    """The convolutions up to the first residual sum, if that comes as early as in a ResNet."""
    convs = []
    for node in graph.nodes:
        layer = layer_of(node)
        if isinstance(layer, (*CONVS, FusedConv)):
            convs.append(node)
        if is_sum(node) or (isinstance(layer, FusedConv) and len(node.args) == 2):
            return convs if len(convs) <= 7 else []  # a deep stem, three layers and a shortcut
    return []


def layer_of(node: fx.Node) -> Any:
    """The module that a node calls, or None."""
    owner = node.graph.owning_module
    return owner.get_submodule(str(node.target)) if owner and node.op == "call_module" else None


def only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def is_fusable(layer: Any) -> bool:
    if type(layer) in CONVS:
        return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return type(layer) is nn.Linear


def is_norm(layer: Any) -> bool:
    return type(layer).__name__ in PLAIN_NORMS and layer.running_mean is not None


def is_overwritten(node: fx.Node) -> bool:
    """Whether a user changes the node's tensor in place, so that the users' order matters."""
    return any(
        getattr(layer_of(user), "inplace", False)
        or user.kwargs.get("inplace")
        or str(getattr(user.target, "__name__", user.target)).endswith("_")
        for user in node.users
    )


def is_stem_pool(node: fx.Node) -> bool:
    """Whether the node is ResNet's max-pool, after a fused convolution."""
    pool = layer_of(node)
    return (
        type(pool) is nn.MaxPool2d
        and (pool.kernel_size, pool.stride, pool.padding, pool.dilation) == (3, 2, 1, 1)
        and not (pool.ceil_mode or pool.return_indices)
        and isinstance(conv := layer_of(node.all_input_nodes[0]), FusedConv)
        and len(conv.bias) % WIDTH == 0
    )


def is_sum(node: fx.Node) -> bool:
    return node.target in ADDITIONS and len(node.all_input_nodes) == 2 and not node.kwargs


def affine_of(node: fx.Node) -> tuple[Tensor, Tensor] | None:
    """The gain and offset of each channel, if the node is a batch norm."""
    if is_norm(norm := layer_of(node)):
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


def activation_of(node: fx.Node) -> str:
    layer = layer_of(node)
    if type(layer) is nn.ReLU or (layer is None and node.target in RELUS):
        return "relu"
    if type(layer) is nn.GELU or (layer is None and node.target is F.gelu):
        form = layer.approximate if layer else node.kwargs.get("approximate", "none")
        return "gelu" if form == "none" else "gelu_tanh"
    return "none"


def convert_for(users: list[fx.Node], node: fx.Node, convert: Any, *arguments: Any) -> None:
    """Give these users of a node `convert(node, *arguments)` in its place."""
    if users:
        with node.graph.inserting_after(node):
            converted = node.graph.call_function(convert, (node, *arguments))
        for user in users:
            user.replace_input_with(node, converted)
