"""DETR on a ResNet, from a checkpoint in transformers' format."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import Tensor, nn

from ....errors import ModelError
from ....optimize.detr import tune_backbone, tune_transformer
from ....runtime.device import Device
from ....runtime.preprocessing import Normalize, resize
from ....runtime.weights import load_exactly, read_checkpoint
from ...pooling import roi_mean
from ..base import Candidates, FeatureMap
from .files import saved_detr
from .transformer import DetrTransformer

Transformer = Callable[[Tensor], tuple[Tensor, ...]]

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# From the names of each transformers release, with its own ResNet or timm's, to ours.
RENAMES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^model\.backbone\.(conv_encoder\.)?model\.", "backbone."),
    (r"^(model\.)?(?!backbone\.|model\.)", "transformer."),
    (r"(encoder|decoder|bbox_predictor)\.layers\.", r"\1."),
    (r"decoder\.layernorm", "layernorm"),
    (r"\.o_proj\.", ".out_proj."),
    (r"\.mlp\.", "."),
    (r"encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
    (r"embedder\.embedder\.", "layer.0."),
    (r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
]


def input_size(height: int, width: int, size: int) -> tuple[int, int]:
    """The short side becomes `size`, unless the long one would pass 1333 for every 800 of it."""
    short, long = sorted((height, width))
    longest = round(size * 1333 / 800)
    goal = longest * short / long if long / short * size > longest else size
    if round(goal) != short:
        short, long = max(1, round(goal)), int(goal * long / short)
    return (short, long) if height <= width else (long, short)


class Trunk(nn.Module):
    """A ResNet's maps after its second and last stages, from that of its stem."""

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        self.early = nn.Sequential(resnet.layer1, resnet.layer2)
        self.late = nn.Sequential(resnet.layer3, resnet.layer4)

    def forward(self, stem: Tensor) -> tuple[Tensor, Tensor]:
        early = self.early(stem)
        return early, self.late(early)


class Detr:
    """`model` is a hub name or a folder, `weights` replaces its own, `size` is the short side."""

    never_waits = True  # for a GPU, so all its work can be replayed as one graph

    def __init__(self, model: str, weights: str | None, size: int, device: Device) -> None:
        saved = saved_detr(model, weights)
        config, path = saved.config, saved.weights[0]
        state = {_rename(name): value for name, value in read_checkpoint(path).items()}
        if "backbone.layer4.0.conv1.weight" not in state:
            raise ModelError(f"{path} is not a DETR on a ResNet in transformers' format")
        if "transformer.input_projection.weight" in state:
            state["transformer.input_projection.weight"].squeeze_((-2, -1))
        self.size = size
        backbone = config.get("backbone_config") or {}
        self.stride = backbone.get("output_stride") or (16 if config.get("dilation") else 32)
        resnet = _resnet_for(state, self.stride)
        # transformers leaves its default of two classes out of the file.
        transformer = DetrTransformer(
            config, resnet.num_features, len(config.get("id2label", "01"))
        )
        load_exactly(nn.ModuleDict({"backbone": resnet, "transformer": transformer}), state, path)
        resnet.eval().requires_grad_(False)
        transformer.requires_grad_(False)
        self.transformer: Transformer
        if device.optimize:
            self.backbone = tune_backbone(resnet, Trunk(resnet), MEAN, STD, device)
            self.transformer = tune_transformer(transformer, device)
        else:
            stem = resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool
            normalize = Normalize(MEAN, STD, torch.float32)
            self.backbone = nn.Sequential(normalize, *stem, Trunk(resnet)).to(device.torch)
            self.transformer = transformer.to(device.torch)

    def encode(self, pixels: Tensor) -> "DetrEncoded":
        _, height, width, _ = pixels.shape
        size = input_size(height, width, self.size)
        early, late = self.backbone(resize(pixels, size))
        x, y = size[1] / width, size[0] / height
        return DetrEncoded(
            FeatureMap(early, (x / 8, y / 8)),
            FeatureMap(late, (x / self.stride, y / self.stride)),
            self.transformer,
            (width, height),
        )


@dataclass
class DetrEncoded:
    early: FeatureMap
    late: FeatureMap
    transformer: Transformer
    frame_size: tuple[int, int]  # width, height

    def detect(self) -> Candidates:
        logits, boxes = self.transformer(self.late.values)
        scores, labels = logits.softmax(-1)[..., :-1].max(-1)  # the last class is "no object"
        scores, order = scores.sort(dim=-1, descending=True, stable=True)
        centres, sizes = boxes.take_along_dim(order[..., None], 1).chunk(2, -1)
        corners = torch.cat((centres - sizes / 2, centres + sizes / 2), -1).clamp_(0, 1)
        corners[..., 0::2] *= self.frame_size[0]
        corners[..., 1::2] *= self.frame_size[1]
        return Candidates(corners, scores, labels.gather(1, order))

    def heads(self, boxes: Tensor) -> list[Tensor]:
        return list(self.transformer(self.late.values))

    def features(self, boxes: Tensor) -> Tensor:
        return roi_mean(self.late, boxes).flatten(2)

    def masks(self, boxes: Tensor, labels: Tensor) -> None:
        return None


def _rename(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _resnet_for(state: dict[str, Tensor], stride: int) -> ResNet:
    """A ResNet as deep as the checkpoint's."""
    depths = tuple(
        sum(bool(re.match(rf"backbone\.layer{stage}\.\d+\.conv1\.weight", key)) for key in state)
        for stage in (1, 2, 3, 4)
    )
    block: Any = Bottleneck if "backbone.layer1.0.conv3.weight" in state else BasicBlock
    return ResNet(block, depths, num_classes=0, output_stride=stride)
