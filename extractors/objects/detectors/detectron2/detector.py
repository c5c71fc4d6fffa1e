"""detectron2's Faster, Mask and Cascade R-CNN, C4 or FPN, on the tuned path."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from detectron2.data.transforms import ResizeShortestEdge, ResizeTransform
from detectron2.modeling import FPN
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import clip_boxes_to_image

from ....optimize.tuning import tune
from ....runtime.device import Device
from ....runtime.preprocessing import Normalize, resize
from ..choice import Choice
from ..rcnn.inference import Limits, Maps, Rcnn, RcnnFrames
from ..rcnn.layers import Pyramid, RpnHead, box_head
from ..rcnn.roi_align import RoiAlign
from .models import trained
from .res5 import split_res5


class Detectron2Rcnn(Rcnn):
    early = "res3"

    def __init__(self, choice: Choice, device: Device) -> None:
        config, model = trained(choice)
        if any(config.MODEL.RESNETS.DEFORM_ON_PER_STAGE):  # their kernels have no bfloat16
            device = replace(device, dtype=torch.float32)
        # A size of 0 means no resizing.
        short, long = int(config.INPUT.MIN_SIZE_TEST), int(config.INPUT.MAX_SIZE_TEST)
        self.short, self.long = choice.limits(short, long) if short else (choice.size, long)
        self.multiple = max(1, model.backbone.size_divisibility)
        self.resize = _resize_with_pil if device.precision == "float32" else resize
        self.bgr = config.INPUT.FORMAT == "BGR"
        mean, std = (
            (each.flatten() / 255).tolist() for each in (model.pixel_mean, model.pixel_std)
        )
        self.normalize = Normalize(mean, std, device.dtype).to(device.torch)
        rpn, heads = model.proposal_generator, config.MODEL.ROI_HEADS
        self.limits = Limits(
            rpn.pre_nms_topk[False],
            rpn.post_nms_topk[False],
            rpn.nms_thresh,
            rpn.min_box_size,
            0,
            heads.SCORE_THRESH_TEST,
            heads.NMS_THRESH_TEST,
        )
        self.rpn_levels, self.head_levels = rpn.in_features, heads.IN_FEATURES
        self.anchor_generator = rpn.anchor_generator.to(device.torch)
        self.rpn_coder = rpn.box2box_transform
        head = rpn.rpn_head
        self.rpn_head = tune(RpnHead(head.conv, head.objectness_logits, head.anchor_deltas), device)
        self.has_masks = config.MODEL.MASK_ON
        self._take_backbone(model.backbone, device)
        self._take_heads(model.roi_heads, config.MODEL, device)

    def _take_backbone(self, backbone: Any, device: Device) -> None:
        self.pyramid = None
        if isinstance(backbone, FPN):
            laterals, outputs = backbone.lateral_convs[::-1], backbone.output_convs[::-1]
            self.pyramid = tune(Pyramid(laterals, outputs, backbone._fuse_type == "avg"), device)
            self.stage_names, self.level_names = backbone.in_features, backbone._out_features
            backbone = backbone.bottom_up
        self.body = tune(_Body(backbone), device)

    def _take_heads(self, heads: Any, config: Any, device: Device) -> None:
        self.box_align, self.mask_align = _align(config.ROI_BOX_HEAD), _align(config.ROI_MASK_HEAD)
        cascade = config.ROI_HEADS.NAME == "CascadeROIHeads"
        heads.box_predictor.to(device.torch)  # stays in float32
        self.predictors = list(heads.box_predictor) if cascade else [heads.box_predictor]
        self.c4 = config.ROI_HEADS.NAME == "Res5ROIHeads"
        self.entry = None
        shared = []
        if self.c4:
            res5 = heads.res5
            if config.RESNETS.STRIDE_IN_1X1 and config.RESNETS.NORM != "GN":
                entry, res5 = split_res5(res5)
                self.entry = tune(entry, device)
                (self.entry_level,), self.head_levels = self.head_levels, ["entry"]
                self.box_align = replace(self.box_align, step=2)
            self.mask_align = self.box_align
            shared = [tune(res5, device)]
            self.box_heads: list[nn.Module] = [nn.Sequential(*shared, _Mean())]
        else:
            stages = heads.box_head if cascade else [heads.box_head]
            self.box_heads = [tune(box_head(head, self.box_align.bins), device) for head in stages]
        if self.has_masks:
            self.mask_head = nn.Sequential(*shared, tune(nn.Sequential(*heads.mask_head), device))

    def prepare(self, pixels: Tensor) -> tuple[Tensor, tuple[int, int]]:
        height, width = pixels.shape[1:3]
        if self.short:
            height, width = ResizeShortestEdge.get_output_shape(
                height, width, self.short, self.long
            )
        images = self.resize(pixels, (max(1, height), max(1, width)))
        images = self.normalize(images.flip(1) if self.bgr else images)
        height, width = images.shape[2:]
        padding = (0, -width % self.multiple, 0, -height % self.multiple)
        return F.pad(images, padding), (height, width)

    def neck(self, stages: Maps) -> Maps:
        if self.pyramid is not None:
            levels = self.pyramid([stages[name] for name in self.stage_names])
            stages = dict(zip(self.level_names, [*levels, levels[-1][:, :, ::2, ::2]], strict=True))
        if self.entry is not None:
            return stages | {"entry": self.entry(stages[self.entry_level])}
        return stages

    def rpn(self, frames: RcnnFrames) -> list[tuple[Tensor, Tensor, Tensor]]:
        levels = [frames.levels[name] for name in self.rpn_levels]
        pairs = zip(levels, self.anchor_generator(levels), strict=True)
        return [(*self.rpn_head(level), anchors.tensor) for level, anchors in pairs]

    def shift(self, deltas: Tensor, anchors: Tensor) -> Tensor:
        return self.rpn_coder.apply_deltas(deltas, anchors)

    def classify(self, frames: RcnnFrames, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """In a cascade each stage refines the boxes of the last, and the scores are averaged."""
        scores = []
        for head, predictor in zip(self.box_heads, self.predictors, strict=True):
            hidden = frames.pooled(head, self.box_align, self.head_levels, boxes)
            logits, deltas = predictor(hidden.flatten(0, 1).float())
            scores.append(logits.softmax(1)[:, :-1].unflatten(0, boxes.shape[:2]))
            refined = predictor.box2box_transform.apply_deltas(deltas, boxes.flatten(0, 1))
            refined = refined.reshape(*boxes.shape[:2], -1, 4)
            boxes = clip_boxes_to_image(refined[:, :, 0], frames.size)
        return torch.stack(scores).mean(0), refined.expand(*scores[0].shape, 4)

    def mask_logits(self, frames: RcnnFrames, boxes: Tensor) -> Tensor:
        return frames.pooled(self.mask_head, self.mask_align, self.head_levels, boxes)

    def features(self, frames: RcnnFrames, boxes: Tensor) -> Tensor:
        """A C4 model's are those that it classifies: the mean of res5 over the box."""
        if not self.c4:
            return super().features(frames, boxes)
        return frames.pooled(self.box_heads[0], self.box_align, self.head_levels, boxes)


def _resize_with_pil(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """detectron2's own resizing. torch's is faster, but one grey level off in a few pixels."""
    transform = ResizeTransform(*pixels.shape[1:3], *size)
    images = np.stack([transform.apply_image(frame) for frame in pixels.cpu().numpy()])
    return torch.from_numpy(images).to(pixels.device).permute(0, 3, 1, 2)


def _align(head: Any) -> RoiAlign:
    aligned = head.POOLER_TYPE == "ROIAlignV2"
    return RoiAlign(head.POOLER_RESOLUTION, head.POOLER_SAMPLING_RATIO, aligned)


class _Mean(nn.Module):
    def forward(self, crops: Tensor) -> Tensor:
        return crops.mean((2, 3), dtype=torch.float32)


class _Body(nn.Module):
    """A ResNet's stages by name."""

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        self.stem = resnet.stem
        self.stages = nn.ModuleDict(dict(zip(resnet.stage_names, resnet.stages, strict=True)))
        self.wanted = {"res3", *resnet._out_features}

    def forward(self, images: Tensor) -> Maps:
        values, maps = self.stem(images), {}
        for name, stage in self.stages.items():
            values = stage(values)
            if name in self.wanted:
                maps[name] = values
        return maps
