"""Non-maximum suppression for many frames at once."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

PAIRS = 1 << 26  # whose overlaps are held at once
ROUNDS = 12  # between two looks at whether anything still changes


def survivors(boxes: Tensor, usable: Tensor, groups: Tensor, overlap: float) -> Tensor:
    """(G, K) flags for G lists of K boxes, best first. Boxes suppress only within their group."""
    if boxes.is_cuda:
        step = max(1, PAIRS // boxes.shape[1] ** 2)
        parts = zip(*(each.split(step) for each in (boxes, usable, groups)), strict=True)
        return torch.cat([by_matrix(own, free, group, overlap) for own, free, group in parts])
    kept = torch.zeros_like(usable)
    for flags, own, allowed, group in zip(kept, boxes, usable, groups, strict=True):
        rows = allowed.nonzero()[:, 0]
        flags[rows[batched_nms(own[rows], -rows.to(own.dtype), group[rows], overlap)]] = True
    return kept


def by_matrix(boxes: Tensor, usable: Tensor, groups: Tensor, overlap: float) -> Tensor:
    """Cluster-NMS (Zheng et al., 2020), which converges on the greedy result.

    torchvision's CUDA kernel takes one list, and waits for the device each time.
    """
    x1, y1, x2, y2 = boxes[..., None].unbind(2)
    across = x2.minimum(x2.mT).sub_(x1.maximum(x1.mT)).clamp_(min=0)
    shared = y2.minimum(y2.mT).sub_(y1.maximum(y1.mT)).clamp_(min=0).mul_(across)
    limits = (x2 - x1) * (y2 - y1) * (overlap / (1 + overlap))
    covers = (shared > limits + limits.mT) & (groups[..., None] == groups[:, None])
    # Half precision counts well enough to tell none from some.
    covers = covers.triu_(1).to(torch.float16 if boxes.is_cuda else torch.float32)
    kept = before = usable
    while True:
        for _ in range(ROUNDS):
            before, kept = kept, usable & (kept[:, None].to(covers.dtype).bmm(covers)[:, 0] == 0)
        if kept.equal(before):
            return kept
