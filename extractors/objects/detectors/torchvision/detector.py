"""torchvision's Faster and Mask R-CNN on the tuned path."""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection.image_list import ImageList

from ....optimize.tuning import tune
from ....runtime.device import Device
from ....runtime.preprocessing import Normalize
from ..choice import Choice
from ..rcnn.inference import Limits, Maps, Rcnn, RcnnFrames
from ..rcnn.layers import Pyramid, RpnHead, box_head
from ..rcnn.roi_align import RoiAlign
from .models import trained


class TorchvisionRcnn(Rcnn):
    early = "early"

    def __init__(self, choice: Choice, device: Device) -> None:
        model = trained(choice).requires_grad_(False)
        transform, rpn, heads = model.transform, model.rpn, model.roi_heads
        self.device = device
        self.short, self.long = choice.limits(transform.min_size[-1], transform.max_size)
        self.multiple = transform.size_divisible
        self.normalize = Normalize(transform.image_mean, transform.image_std, device.dtype)
        self.normalize.to(device.torch)
        self.limits = Limits(
            rpn.pre_nms_top_n(),
            rpn.post_nms_top_n(),
            rpn.nms_thresh,
            rpn.min_size,
            rpn.score_thresh,
            heads.score_thresh,
            heads.nms_thresh,
        )
        body, fpn = model.backbone.body, model.backbone.fpn
        self.names = list(body.return_layers.values())
        self.body = tune(_Body(body), device)
        self.pyramid = tune(Pyramid(fpn.inner_blocks, fpn.layer_blocks), device)
        self.rpn_head = tune(
            RpnHead(rpn.head.conv, rpn.head.cls_logits, rpn.head.bbox_pred), device
        )
        self.anchor_generator = rpn.anchor_generator
        self.anchors = lru_cache(4)(self._anchors)
        self.rpn_coder, self.box_coder = rpn.box_coder, heads.box_coder
        self.box_pool, self.mask_pool = heads.box_roi_pool, heads.mask_roi_pool
        layers = heads.box_head
        if not isinstance(layers, nn.Sequential):
            layers = [nn.Flatten(), layers.fc6, nn.ReLU(), layers.fc7, nn.ReLU()]
        self.box_head = tune(box_head(layers, self.box_pool.output_size[0]), device)
        self.predictor = heads.box_predictor.to(device.torch)  # stays in float32
        self.has_masks = heads.has_mask()
        if self.has_masks:
            self.mask_head = tune(nn.Sequential(*heads.mask_head, *heads.mask_predictor), device)

    def prepare(self, pixels: Tensor) -> tuple[Tensor, tuple[int, int]]:
        images = pixels.permute(0, 3, 1, 2)
        sides = images.shape[2:]
        scale = min(self.short / min(sides), self.long / max(sides))
        height, width = (max(1, math.floor(side * scale)) for side in sides)
        # Resizing in uint8 is far faster, and rounds no more than half precision does.
        if self.device.dtype == torch.float32 or images.device.type != "cpu":
            images = images.float()
        images = self.normalize(F.interpolate(images, (height, width), mode="bilinear"))
        padding = (0, -width % self.multiple, 0, -height % self.multiple)
        return F.pad(images, padding), (height, width)

    def neck(self, stages: Maps) -> Maps:
        levels = self.pyramid([stages[name] for name in self.names])
        return dict(zip(self.names, levels, strict=True)) | {"pool": levels[-1][:, :, ::2, ::2]}

    def rpn(self, frames: RcnnFrames) -> list[tuple[Tensor, Tensor, Tensor]]:
        levels = list(frames.levels.values())
        anchors = self.anchors(frames.padded, tuple(level.shape[2:] for level in levels))
        heads = zip(map(self.rpn_head, levels), anchors, strict=True)
        return [(logits, deltas, own) for (logits, deltas), own in heads]

    def _anchors(self, size: tuple[int, int], grids: tuple[torch.Size, ...]) -> list[Tensor]:
        # Empty float32 stand-ins: anchors take the type of the maps, and half is too coarse.
        image, *maps = (torch.empty(0, 0, *s, device=self.device.torch) for s in (size, *grids))
        (anchors,) = self.anchor_generator(ImageList(image, [size]), maps)
        counts = self.anchor_generator.num_anchors_per_location()
        return anchors.split([n * grid.numel() for n, grid in zip(counts, grids, strict=True)])

    def shift(self, deltas: Tensor, anchors: Tensor) -> Tensor:
        return self.rpn_coder.decode_single(deltas, anchors)

    def classify(self, frames: RcnnFrames, boxes: Tensor) -> tuple[Tensor, Tensor]:
        hidden = _pooled(frames, self.box_head, self.box_pool, boxes)
        logits, deltas = self.predictor(hidden.flatten(0, 1).float())
        scores = logits.softmax(1).unflatten(0, boxes.shape[:2])
        scores[:, :, 0] = -1
        return scores, self.box_coder.decode_single(deltas, boxes.flatten(0, 1)).view(
            *scores.shape, 4
        )

    def mask_logits(self, frames: RcnnFrames, boxes: Tensor) -> Tensor:
        return _pooled(frames, self.mask_head, self.mask_pool, boxes)


def _pooled(frames: RcnnFrames, head: nn.Module, pool: Any, boxes: Tensor) -> Tensor:
    align = RoiAlign(pool.output_size[0], pool.sampling_ratio, aligned=False)
    return frames.pooled(head, align, pool.featmap_names, boxes)


class _Body(nn.Module):
    """The stages that the pyramid reads, and the last one at stride 8, which comes first."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.layers, self.returned = nn.ModuleDict(body.items()), body.return_layers
        with torch.no_grad():
            values = torch.zeros(1, 3, 32, 32)
            for name, layer in body.items():
                values = layer(values)
                if values.shape[-1] >= 32 // 8:
                    self.early = name

    def forward(self, images: Tensor) -> Maps:
        values, stages = images, {"early": images}
        for name, layer in self.layers.items():
            values = layer(values)
            if name == self.early:
                stages["early"] = values
            if name in self.returned:
                stages[self.returned[name]] = values
        return stages
