"""Rewriting a network for inference: norms folded, layers fused, channels-last, half precision."""

import inspect
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx, nn

from ..runtime.device import Device
from .attention import has_fast_attention, with_fast_attention
from .kernels import FusedConv, FusedLinear, halving_max_pool
from .patterns import (
    CONVS,
    activation_of,
    affine_of,
    convert_for,
    first_block,
    is_fusable,
    is_norm,
    is_overwritten,
    is_stem_pool,
    is_sum,
    layer_of,
    only_user,
)
from .x86.processor import has_onednn
from .x86.sparse import SparseConv
from .x86.winograd import WinogradConv, suits_winograd


def tune(module: nn.Module, device: Device, exact_start: bool = False) -> nn.Module:
    """A module that computes `module(x)` on the device, in `device.dtype`. It uses `module` up.

    It is `module` itself if the device does not optimize. See `fallback.fastest`.

    Only calling the result is supported, so tune separately the parts that are called separately.
    Where `forward` cannot be traced, the submodules are tuned instead.

    With `exact_start`, a ResNet's stem and first block stay in float32, as may its input.
    Their activations vary little about a large mean, so they cause most of the rounding error.
    """
    module.eval().requires_grad_(False)
    if not device.optimize:
        return module.to(device.torch)
    each: Any
    for each in list(module.modules()):
        if isinstance(each, nn.Conv2d) and hasattr(each, "norm") and hasattr(each, "activation"):
            _unbundle(each)
    attends = any(map(_attends, module.modules()))
    tuned: Any = _rewrite(module, device, exact_start)
    if tuned is None:
        tuned = module
        _rewrite_children(module, device)
        if exact_start:
            tuned.register_forward_pre_hook(lambda _, inputs: inputs[0].to(device.dtype))
    if attends and not has_fast_attention(device.torch, device.dtype):
        tuned.forward = with_fast_attention(tuned.forward)
    return tuned.to(device.torch, device.dtype)


def tune_sequence_model(model: Any, device: Device) -> Any:
    """`tune` for transformers' encoder and decoder. A decoder's attention is short."""
    encoder = model.get_encoder()
    model.model.encoder = None
    model.eval().requires_grad_(False)
    if device.optimize:
        _rewrite_children(model, device)
    model.to(device.torch, device.dtype).model.encoder = tune(encoder, device)
    return model


def _attends(module: nn.Module) -> bool:
    """By the marks of timm, OpenCLIP and transformers."""
    kind = getattr(getattr(module, "config", None), "_attn_implementation", None)
    return kind == "sdpa" or any(getattr(module, key, False) for key in ("fused_attn", "use_sdpa"))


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
        return is_norm(module) or super().is_leaf_module(module, name)


def _rewrite(module: nn.Module, device: Device, exact_start: bool = False) -> fx.GraphModule | None:
    if not any(isinstance(each, (*CONVS, nn.Linear)) for each in module.modules()):
        return None
    # A trace would fix the branches that depend on further arguments.
    kinds = [each.kind for each in inspect.signature(module.forward).parameters.values()]
    if kinds != [inspect.Parameter.POSITIONAL_OR_KEYWORD]:
        return None
    if _Tracer().is_leaf_module(module, "") and not is_fusable(module):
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
    exact = first_block(traced.graph) if exact_start else []
    for node in list(traced.graph.nodes):
        # A fused layer runs where the last of its parts did, which may be too late for its input.
        if len(node.args) == 1 and is_fusable(layer_of(node)) and not is_overwritten(node.args[0]):
            dtype = torch.float32 if node in exact else device.dtype
            _fuse(traced, node, replace(device, dtype=dtype))
    if exact_start:
        _round_after_start(traced.graph, device.dtype)
    for node in traced.graph.nodes:
        if has_onednn(device) and is_stem_pool(node):
            node.op, node.target = "call_function", halving_max_pool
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
        if (after := only_user(node)) and (affine := affine_of(after)):
            gain, offset = affine
            weight, bias = weight * gain.view(-1, *[1] * (weight.ndim - 1)), bias * gain + offset
            chain.append(after)
        if (after := only_user(chain[-1])) and is_sum(after):
            arguments += tuple(each for each in after.args if each is not chain[-1])
            chain.append(after)
    after = only_user(chain[-1])
    activation = activation_of(after) if after else "none"
    if activation == "gelu_tanh" and isinstance(layer, CONVS):
        activation = "none"
    if after and activation != "none":
        chain.append(after)
    name = f"fused_{node.name}"
    fused: FusedConv | FusedLinear
    if isinstance(layer, CONVS):
        kind = WinogradConv if suits_winograd(layer, device) else SparseConv
        fused = kind(layer, weight, bias, activation, device)
    else:
        fused = FusedLinear(weight, bias, activation, device)
    traced.add_module(name, fused)
    if weight is layer.weight:  # nothing was folded in, so a layer that is kept can share it
        layer.weight.data = fused.weight
    with traced.graph.inserting_after(chain[-1]):
        chain[-1].replace_all_uses_with(traced.graph.call_module(name, arguments))
    for each in reversed(chain):
        traced.graph.erase_node(each)


def _round_after_start(graph: fx.Graph, dtype: torch.dtype) -> None:
    """Convert the input and the results of float32 layers for whatever else reads them."""
    exact: list[fx.Node] = []
    for node in graph.nodes:
        layer = layer_of(node)
        if (
            node.op == "placeholder"
            or (isinstance(layer, FusedConv) and layer.dtype != dtype)
            or (isinstance(layer, nn.MaxPool2d) and node.args[0] in exact)
        ):
            exact.append(node)
    for node in exact:
        convert_for([user for user in node.users if user not in exact], node, _cast, dtype)


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype)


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
