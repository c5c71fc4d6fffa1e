"""Region features from a timm network, for any detector's boxes. A frame goes through it once."""

from functools import partial
from typing import Any

import torch
from timm.data import resolve_model_data_config
from timm.models.vgg import VGG
from torch import Tensor, nn

from ..errors import ModelError
from ..optimize.dead_leaves import dead_leaves
from ..optimize.fallback import fastest
from ..optimize.tuning import tune
from ..runtime.device import Device
from ..runtime.preprocessing import Normalize, resize
from ..runtime.timm_models import load_timm
from .detectors.base import FeatureMap
from .pooling import roi_mean

LONGEST = 1000 / 600  # Fast R-CNN's limit on the long side, as a multiple of the short one
SMALLEST = 32  # a side below the network's stride would leave no map


def probe_picture(device: Device) -> tuple[Tensor, Tensor]:
    """A (1, H, W, 3) picture, so thin that it stays small when resized, and (1, 2, 4) boxes."""
    boxes = torch.tensor([[[20.0, 5, 90, 60], [300, 10, 700, 50]]], device=device.torch)
    return device.upload(list(dead_leaves(1, 64, 800))), boxes


def checked_regions(model: str, weights: str | None, size: int, device: Device) -> "RegionNetwork":
    load, picture = partial(RegionNetwork, model, weights, size), probe_picture(device)
    return fastest(model, device, load, lambda network: [network(*picture)])


class RegionNetwork:
    """The mean of each box in the last map; for VGG, fc7 of its 7 x 7 crop, as in Fast R-CNN."""

    def __init__(self, model: str, weights: str | None, size: int, device: Device) -> None:
        network = load_timm(model, weights)
        config = resolve_model_data_config(network)
        self.size = size
        self.normalize = Normalize(config["mean"], config["std"], torch.float32).to(device.torch)
        self.head: nn.Module | None = None
        body: nn.Module = _LastMap(network)
        if isinstance(network, VGG):
            body = network.features[:-1]  # RoIAlign takes the place of the last pooling layer
            fc6, fc7 = _linear(network.pre_logits.fc1), _linear(network.pre_logits.fc2)
            self.head = tune(nn.Sequential(fc6, nn.ReLU(), fc7, nn.ReLU()), device)
        self.stride = _stride(body, network.num_features, model)
        self.body = tune(body, device, exact_start=True)

    def __call__(self, pixels: Tensor, boxes: Tensor) -> Tensor:
        """(B, N, D) for (B, H, W, 3) uint8 RGB frames and (B, N, 4) xyxy boxes in their pixels."""
        sides = pixels.shape[1:3]
        scale = self.size * min(1 / min(sides), LONGEST / max(sides))
        height, width = (max(SMALLEST, round(side * scale)) for side in sides)
        values = self.body(self.normalize(resize(pixels, (height, width))))
        last = FeatureMap(values, (width / sides[1] / self.stride, height / sides[0] / self.stride))
        if self.head is None:
            return roi_mean(last, boxes).flatten(2)
        return self.head(roi_mean(last, boxes, (7, 7)).flatten(2))


class _LastMap(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network.forward_features(images)  # type: ignore[operator]


def _linear(conv: Any) -> nn.Linear:
    """timm writes VGG's fully connected layers as convolutions that cover their whole input."""
    linear = nn.Linear(conv.weight[0].numel(), conv.out_channels, device="meta")
    linear.weight, linear.bias = nn.Parameter(conv.weight.flatten(1)), conv.bias
    return linear


def _stride(body: nn.Module, channels: int, model: str) -> int:
    """Found by trial, which also shows whether the network takes frames of any shape."""
    try:
        shape = body(torch.zeros(1, 3, 64, 128)).shape
    except (AssertionError, RuntimeError):
        shape = ()
    if len(shape) != 4 or shape[1] != channels or shape[3] != 2 * shape[2]:
        raise ModelError(f"{model} gives no map to pool regions from; use a ResNet or a VGG")
    return 64 // shape[2]
