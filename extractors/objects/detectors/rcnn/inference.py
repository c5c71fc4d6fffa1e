"""Faster and Mask R-CNN inference, for whichever library's layers.

The libraries' own inference decodes every anchor, stops at a score threshold, runs the mask head on
every detection and forgets which features a box had. This gives the same detections without that.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import clip_boxes_to_image

from ...pooling import roi_mean
from ..base import Candidates, FeatureMap
from .nms import survivors
from .roi_align import RoiAlign

Maps = dict[str, Tensor]


@dataclass(frozen=True)
class Limits:
    """A model's own settings for its proposals and detections."""

    before_nms: int  # proposals a level
    after_nms: int  # proposals a frame
    proposal_overlap: float
    min_side: float
    min_objectness: float
    min_score: float
    box_overlap: float


class Rcnn:
    """The layers that a library supplies. Boxes here are xyxy in the resized image's pixels."""

    limits: Limits
    has_masks: bool
    body: Callable[[Tensor], Maps]  # the backbone's stages, in order
    early: str  # the one at stride 8

    def prepare(self, pixels: Tensor) -> tuple[Tensor, tuple[int, int]]:
        """The padded input for (B, H, W, 3) uint8 RGB, and its height and width without padding."""
        raise NotImplementedError

    def neck(self, stages: Maps) -> Maps:
        """The levels that the RPN and the heads read, finest first."""
        raise NotImplementedError

    def rpn(self, frames: "RcnnFrames") -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each level: (B, A, h, w) logits, (B, 4A, h, w) deltas and (h w A, 4) anchors."""
        raise NotImplementedError

    def shift(self, deltas: Tensor, anchors: Tensor) -> Tensor:
        """The (R, 4) proposals that the RPN's (R, 4) deltas make of their anchors."""
        raise NotImplementedError

    def classify(self, frames: "RcnnFrames", boxes: Tensor) -> tuple[Tensor, Tensor]:
        """(B, P, C) scores and (B, P, C, 4) refined boxes. Background never scores above 0."""
        raise NotImplementedError

    def mask_logits(self, frames: "RcnnFrames", boxes: Tensor) -> Tensor:
        """(B, N, C, M, M), or (B, N, 1, M, M) if one mask serves all classes."""
        raise NotImplementedError

    def features(self, frames: "RcnnFrames", boxes: Tensor) -> Tensor:
        """(B, N, D): the mean of each box in the backbone's last stage."""
        last = list(frames.stages.values())[-1]
        scale = 1 / frames.stride(last)
        return roi_mean(FeatureMap(last, (scale, scale)), boxes).flatten(2)

    def encode(self, pixels: Tensor) -> "RcnnFrames":
        return RcnnFrames(self, pixels)


class RcnnFrames:
    """Frames after the backbone. The pyramid waits until a head asks for it."""

    def __init__(self, model: Rcnn, pixels: Tensor) -> None:
        self.model = model
        images, self.size = model.prepare(pixels)
        self.padded = images.shape[2], images.shape[3]
        self.frame_size = pixels.shape[1], pixels.shape[2]
        self.scale = self.size[1] / self.frame_size[1], self.size[0] / self.frame_size[0]
        self.factors = torch.tensor(self.scale * 2).to(pixels.device, non_blocking=True)
        self.stages = model.body(images)

    @cached_property
    def levels(self) -> Maps:
        return self.model.neck(self.stages)

    def stride(self, values: Tensor) -> int:
        return 2 ** round(math.log2(max(self.padded) / max(values.shape[2:])))

    def pooled(
        self, head: Callable[[Tensor], Tensor], align: RoiAlign, names: list[str], boxes: Tensor
    ) -> Tensor:
        """(B, N, ...): `head` of each box's crop from the named levels."""
        maps = [values for name, values in self.levels.items() if name in names]
        return align.run(head, maps, [self.stride(values) for values in maps], boxes)

    @property
    def early(self) -> FeatureMap:
        values = self.stages[self.model.early]
        stride = self.stride(values)
        return FeatureMap(values, (self.scale[0] / stride, self.scale[1] / stride))

    def detect(self) -> Candidates:
        proposals, objectness = self._propose()
        scores, boxes = self.model.classify(self, proposals)
        boxes, scores, labels = self._rank(proposals, boxes, scores, objectness)
        return Candidates(
            clip_boxes_to_image(boxes / self.factors, self.frame_size), scores, labels
        )

    def heads(self, boxes: Tensor) -> list[Tensor]:
        boxes = boxes * self.factors
        logits = torch.cat([logits.flatten() for logits, _, _ in self.model.rpn(self)])
        masks = [self.model.mask_logits(self, boxes)] if self.model.has_masks else []
        return [logits, *self.model.classify(self, boxes), *masks]

    def features(self, boxes: Tensor) -> Tensor:
        return self.model.features(self, boxes * self.factors)

    def masks(self, boxes: Tensor, labels: Tensor) -> Tensor | None:
        if not self.model.has_masks:
            return None
        boxes = boxes * self.factors
        if (labels < 0).any():
            labels = labels.where(labels >= 0, self.model.classify(self, boxes)[0].argmax(2))
        logits = self.model.mask_logits(self, boxes)
        labels = labels.clamp(max=logits.shape[2] - 1)[:, :, None, None, None]
        return logits.take_along_dim(labels, 2)[:, :, 0].float().sigmoid()

    def _propose(self) -> tuple[Tensor, Tensor]:
        """(B, P, 4) proposals and (B, P) objectness, which is negative for padding.

        Only the best anchors are decoded.
        """
        limits = self.model.limits
        per_level = []
        for logits, deltas, anchors in self.model.rpn(self):
            logits = logits.permute(0, 2, 3, 1).flatten(1).float()
            logits, best = logits.topk(min(limits.before_nms, logits.shape[1]))
            deltas = deltas.permute(0, 2, 3, 1).reshape(len(best), -1, 4)
            deltas = deltas.take_along_dim(best[:, :, None], 1).float()
            shifted = self.model.shift(deltas.flatten(0, 1), anchors[best.flatten()])
            per_level.append(torch.cat([shifted.view_as(deltas), logits[..., None]], 2))
        longest = max(level.shape[1] for level in per_level)
        rows = torch.stack([F.pad(r, (0, 0, 0, longest - r.shape[1])) for r in per_level], 1)
        if not rows.isfinite().all():
            raise FloatingPointError("the detector's proposals are not finite")
        count, rows = len(rows), rows.flatten(0, 1)
        boxes, logits = clip_boxes_to_image(rows[..., :4], self.size), rows[..., 4]
        usable = (boxes[..., 2:] - boxes[..., :2] > limits.min_side).all(2)  # padding has no sides
        kept = survivors(boxes, usable, torch.zeros_like(usable).long(), limits.proposal_overlap)
        logits = logits.masked_fill(~kept, -math.inf).view(count, -1)
        most = max(1, min(limits.after_nms, int(kept.view(count, -1).sum(1).max())))
        logits, order = (each[:, :most] for each in logits.sort(descending=True, stable=True))
        boxes, absent = boxes.view(count, -1, 4).take_along_dim(order[..., None], 1), logits.isinf()
        return boxes.masked_fill(absent[..., None], 0), logits.sigmoid().masked_fill(absent, -1)

    def _rank(
        self, proposals: Tensor, boxes: Tensor, scores: Tensor, objectness: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each frame's boxes, scores and labels, best first.

        The stock detections come first. To fill any number of slots, each proposal's best class
        follows however low it scores, and last, with score 0, the proposals themselves.
        """
        limits = self.model.limits
        best = scores.argmax(2)
        chosen = (scores > limits.min_score).scatter_(2, best[..., None], True)
        chosen &= (objectness >= max(limits.min_objectness, 0))[..., None]
        most = max(1, int(chosen.sum((1, 2)).max()))
        ranked, places = scores.masked_fill(~chosen, -1).flatten(1).topk(most)
        boxes = boxes.flatten(1, 2).take_along_dim(places[..., None], 1)
        boxes, labels = clip_boxes_to_image(boxes, self.size), places % scores.shape[2]
        dropped = ~survivors(boxes, ~(ranked < 0), labels, limits.box_overlap)
        scores = torch.cat([ranked.masked_fill(dropped, -1), objectness.clamp(max=0)], 1)
        order = (scores < 0).argsort(stable=True)
        return (
            torch.cat([boxes, proposals], 1).take_along_dim(order[..., None], 1),
            scores.gather(1, order),
            torch.cat([labels, best], 1).gather(1, order),
        )
