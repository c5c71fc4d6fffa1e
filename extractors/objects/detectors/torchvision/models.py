"""Builds torchvision's own Faster and Mask R-CNN models and loads checkpoints into them."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from torch import Tensor, nn
from torchvision import models
from torchvision.models import detection
from torchvision.models.detection import faster_rcnn, mask_rcnn, rpn
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from ....errors import ModelError
from ....runtime.weights import digest, load_exactly, read_checkpoint
from ..choice import Choice
from ..files import TORCHVISION_FILES, torchvision_files

CLASS_BIAS = "roi_heads.box_predictor.cls_score.bias"
# The first COCO weights, which torchvision runs with a batch norm epsilon of 0.
NO_EPSILON = ("258fb6c6", "bf2d0c1e")
# Checkpoints from before torchvision 0.13, the first COCO weights among them, have older names.
RENAMES: list[tuple[str, Any]] = [
    (r"(rpn\.head\.conv)\.(weight|bias)", r"\1.0.0.\2"),
    (r"(_blocks\.\d)\.(weight|bias)", r"\1.0.\2"),
    (r"mask_head\.mask_fcn(\d)", lambda match: f"mask_head.{int(match[1]) - 1}.0"),
]


class Config(BaseModel):
    """What a checkpoint does not say about its model. `objects.config` holds it as JSON."""

    model_config = ConfigDict(extra="forbid")

    anchor_sizes: list[list[float]] | None = None  # a list for each pyramid level
    aspect_ratios: list[float] = [0.5, 1.0, 2.0]
    # Arguments of torchvision's FasterRCNN, under its names.
    min_size: int | None = None
    max_size: int | None = None
    image_mean: list[float] | None = None
    image_std: list[float] | None = None
    rpn_pre_nms_top_n_test: int | None = None
    rpn_post_nms_top_n_test: int | None = None
    rpn_nms_thresh: float | None = None
    rpn_score_thresh: float | None = None
    box_score_thresh: float | None = None
    box_nms_thresh: float | None = None
    # For models that torchvision has no function for, such as fasterrcnn_resnet101_fpn.
    returned_layers: list[int] = [1, 2, 3, 4]
    channels: int = 256
    box_width: int = 1024
    mask_widths: list[int] = [256, 256, 256, 256]

    def arguments(self) -> dict[str, Any]:
        own = {"anchor_sizes", "aspect_ratios", "returned_layers", "channels"}
        return self.model_dump(exclude={*own, "box_width", "mask_widths"}, exclude_none=True)


def build(name: str, classes: int, config: Config) -> Any:
    """An untrained model. `classes` counts the background."""
    if name in TORCHVISION_FILES:
        model = models.get_model(
            name, weights=None, weights_backbone=None, num_classes=classes, **config.arguments()
        )
    else:
        model = _on_resnet(name, classes, config)
    if config.anchor_sizes or "aspect_ratios" in config.model_fields_set:
        sizes = config.anchor_sizes or model.rpn.anchor_generator.sizes
        anchors = rpn.AnchorGenerator(sizes, [config.aspect_ratios] * len(sizes))
        count, depth = anchors.num_anchors_per_location()[0], len(model.rpn.head.conv)
        model.rpn.anchor_generator = anchors
        model.rpn.head = rpn.RPNHead(model.backbone.out_channels, count, depth)
    return model


def trained(choice: Choice) -> Any:
    """The model with its checkpoint loaded, in float32, for as many classes as that has."""
    files = torchvision_files(choice)
    state, classes = _read_state(files["weights"])
    model = build(choice.model, classes, _read_config(files.get("config")))
    load_exactly(model, state, files["weights"])
    if digest(files["weights"]).startswith(NO_EPSILON):
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps = 1e-30  # torch's own layer refuses exactly 0
    return model.eval()


def labels(choice: Choice) -> list[str]:
    """COCO's names if the checkpoint has as many classes, and numbers if not."""
    _, classes = _read_state(torchvision_files(choice)["weights"])
    coco = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    return coco if classes == len(coco) else [coco[0], *(f"class {i}" for i in range(1, classes))]


def _read_state(path: Path) -> tuple[dict[str, Tensor], int]:
    """A checkpoint's tensors under today's names, and its number of classes."""
    state = read_checkpoint(path)
    bias = next((name for name in state if name.endswith(CLASS_BIAS)), None)
    if bias is None:
        raise ModelError(f"{path} is not a checkpoint of a Faster or Mask R-CNN")
    # Lightning and other wrappers put the name of their attribute first.
    for old, new in [("^" + re.escape(bias.removesuffix(CLASS_BIAS)), ""), *RENAMES]:
        state = {re.sub(old, new, name): value for name, value in state.items()}
    return state, len(state[CLASS_BIAS])


def _read_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        return Config.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeError) as error:
        raise ModelError(f"{path} is not a JSON config of a torchvision R-CNN: {error}") from None


def _on_resnet(name: str, classes: int, config: Config) -> Any:
    kind, depth = re.findall(r"(faster|mask)rcnn_(\w+)_fpn", name)[0]
    resnet = models.get_model(depth, weights=None, norm_layer=FrozenBatchNorm2d)
    layers, channels = config.returned_layers, config.channels
    names = [str(level) for level in range(len(layers))]
    backbone = BackboneWithFPN(
        resnet,
        {f"layer{layer}": level for layer, level in zip(layers, names, strict=True)},
        [resnet.inplanes // 2 ** (4 - layer) for layer in layers],
        channels,
    )
    sizes = [[16 * 2**layer] for layer in [*layers, layers[-1] + 1]]
    parts = {
        "rpn_anchor_generator": rpn.AnchorGenerator(sizes, [config.aspect_ratios] * len(sizes)),
        "box_roi_pool": MultiScaleRoIAlign(names, 7, 2),
        "box_head": faster_rcnn.TwoMLPHead(channels * 7 * 7, config.box_width),
        "box_predictor": faster_rcnn.FastRCNNPredictor(config.box_width, classes),
    }
    if kind == "faster":
        return detection.FasterRCNN(backbone, **parts, **config.arguments())
    width = config.mask_widths[-1]
    return detection.MaskRCNN(
        backbone,
        mask_roi_pool=MultiScaleRoIAlign(names, 14, 2),
        mask_head=mask_rcnn.MaskRCNNHeads(channels, config.mask_widths, 1),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(width, width, classes),
        **parts,
        **config.arguments(),
    )
