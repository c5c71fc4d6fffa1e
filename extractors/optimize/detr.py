"""Rewriting DETR, whose layers gain from more than `tune` can see."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..runtime.device import Device
from .attention import attend
from .dead_leaves import dead_leaves
from .kernels import FusedLinear
from .stem import PixelStem
from .tuning import tune
from .x86.loops import WIDTH
from .x86.quantization import Int8Linear, quantize
from .x86.sparse import SparseLinear


def tune_backbone(
    resnet: Any, trunk: nn.Module, mean: Sequence[float], std: Sequence[float], device: Device
) -> nn.Module:
    """`trunk` of the ResNet's stem of (B, 3, H, W) uint8 pixels, normalised."""
    stem = PixelStem(resnet, mean, std, device)
    tuned: Any = tune(trunk, device)
    if device.precision == "int8":
        quantize(tuned, stem(torch.from_numpy(dead_leaves(4, 320, 320)).permute(0, 3, 1, 2)))
    return nn.Sequential(stem, tuned)


def tune_transformer(
    transformer: nn.Module, device: Device
) -> Callable[[Tensor], tuple[Tensor, ...]]:
    """Fuse the linear layers. The heads stay in float32: rounding moves boxes by pixels."""
    exact = replace(device, dtype=torch.float32)
    layer: Any
    for path, layer in list(transformer.named_modules()):
        if isinstance(layer, nn.Linear):
            is_head = path.startswith(("class_labels_classifier", "bbox_predictor"))
            has_relu = path.endswith(("fc1", "bbox_predictor.0", "bbox_predictor.1"))
            # In the published model, a tenth or less of these layers' input gets past a ReLU.
            is_sparse = path.endswith(("fc2", "input_projection"))
            kind: Any = SparseLinear if is_sparse else FusedLinear
            # The other layers are too small to repay coding their input.
            is_large = path.startswith("encoder") and path.endswith("fc1")
            if device.precision == "int8" and is_large and layer.in_features % WIDTH == 0:
                kind = Int8Linear
            activation = "relu" if has_relu else "none"
            fused = kind(layer.weight, layer.bias, activation, exact if is_head else device)
            transformer.set_submodule(path, fused)
        elif isinstance(layer, nn.ReLU):
            transformer.set_submodule(path, nn.Identity())
        elif hasattr(layer, "attend"):
            layer.attend = attend
    return transformer.to(device.torch)
