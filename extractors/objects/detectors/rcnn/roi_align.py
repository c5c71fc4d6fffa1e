"""RoIAlign over a feature pyramid, in the maps' own precision and channels-last layout.

Each bin is a weighted sum of rows of the flattened map, which is what `embedding_bag` computes,
a whole row of channels at a time. torchvision's CPU kernel takes one channel at a time, in float32.
On CUDA, its kernel is the one to use.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

# Pooled values that a head takes at once: a C4 model's 1,000 proposals hold 200 million.
CHUNK = {"cpu": 2**24, "other": 2**27}


@dataclass(frozen=True)
class RoiAlign:
    bins: int
    samples: int  # along each side of a bin; 0: as many as the bin has cells
    aligned: bool  # detectron2's half-cell correction, which torchvision's R-CNNs lack
    step: int = 1  # compute only every so-many-th bin

    def run(
        self,
        head: Callable[[Tensor], Tensor],
        maps: Sequence[Tensor],
        strides: Sequence[int],
        boxes: Tensor,
    ) -> Tensor:
        """(B, N, ...): `head` of each box's (C, bins, bins) crop.

        `maps` are (B, C, h, w), finest first; `boxes` are (B, N, 4) xyxy in input pixels.
        """
        count, slots = boxes.shape[:2]
        frames = torch.arange(count, device=boxes.device).repeat_interleave(slots)
        limit = CHUNK.get(boxes.device.type, CHUNK["other"])
        chunk = max(1, limit // (maps[0].shape[1] * math.ceil(self.bins / self.step) ** 2))
        dtype = maps[0].dtype
        if boxes.is_cuda:
            maps = [each.to(torch.float32, memory_format=torch.contiguous_format) for each in maps]
        parts = zip(boxes.flatten(0, 1).split(chunk), frames.split(chunk), strict=True)
        outputs = [head(self.crop(maps, strides, *part).to(dtype)) for part in parts]
        return torch.cat(outputs).unflatten(0, (count, slots))

    def crop(
        self, maps: Sequence[Tensor], strides: Sequence[int], boxes: Tensor, frames: Tensor
    ) -> Tensor:
        """(R, C, bins, bins) for (R, 4) boxes of the (R,) frames, each from its own level."""
        # Equation 1 of Lin et al. (2017): a box of 224 pixels belongs at stride 16.
        sides = (boxes[:, 2:] - boxes[:, :2]).prod(1).clamp(min=1e-6).sqrt()
        levels = (4 + torch.log2(sides / 224) + 1e-6).floor().long() - int(math.log2(strides[0]))
        levels = levels.clamp(0, int(math.log2(strides[-1] / strides[0])))
        if boxes.is_cuda:
            return self.by_torchvision(maps, strides, boxes, frames, levels)
        cells = boxes / (strides[0] * 2**levels)[:, None] - 0.5 * self.aligned
        starts = cells[:, :2]
        sizes = (cells[:, 2:] - starts).clamp(min=0 if self.aligned else 1) / self.bins
        samples = torch.full_like(sizes, self.samples) if self.samples else sizes.ceil()
        samples = samples.long().clamp(1, 255)

        # Boxes of one level and sample count have one shape. Grouping them is the only sync.
        keys, order = (levels << 16 | samples[:, 0] << 8 | samples[:, 1]).sort()
        groups, counts = torch.stack(keys.unique_consecutive(return_counts=True)).tolist()
        bins = torch.arange(0, self.bins, self.step, device=boxes.device)
        crops = maps[0].new_empty(len(boxes), len(bins), len(bins), maps[0].shape[1])
        for key, rows in zip(groups, order.split(counts), strict=True):
            values = maps[key >> 16]
            height, width = values.shape[2:]
            x, across = _taps(starts[rows, 0], sizes[rows, 0], bins, key >> 8 & 255, width)
            y, down = _taps(starts[rows, 1], sizes[rows, 1], bins, key & 255, height)
            y = ((y + frames[rows, None, None] * height) * width).int()
            index = y[:, :, None, :, None] + x.int()[:, None, :, None, :]
            weights = down[:, :, None, :, None] * across[:, None, :, None, :]
            pooled = functional.embedding_bag(
                index.flatten(3).flatten(0, 2),
                values.permute(0, 2, 3, 1).flatten(0, 2),
                per_sample_weights=weights.flatten(3).flatten(0, 2).to(values.dtype),
                mode="sum",
            )
            crops.index_copy_(0, rows, pooled.view(len(rows), *crops.shape[1:]))
        return crops.permute(0, 3, 1, 2)

    def by_torchvision(
        self,
        maps: Sequence[Tensor],
        strides: Sequence[int],
        boxes: Tensor,
        frames: Tensor,
        levels: Tensor,
    ) -> Tensor:
        """The same from float32 maps, with a call for each level."""
        rois, side = torch.cat([frames[:, None], boxes], 1), math.ceil(self.bins / self.step)
        counts = (levels[:, None] == torch.arange(len(maps), device=boxes.device)).sum(0).tolist()
        crops = maps[0].new_empty(len(boxes), maps[0].shape[1], side, side)
        for values, stride, rows in zip(maps, strides, levels.argsort().split(counts), strict=True):
            pooled = roi_align(
                values, rois[rows], self.bins, 1 / stride, self.samples, self.aligned
            )
            crops.index_copy_(0, rows, pooled[..., :: self.step, :: self.step])
        return crops


def _taps(
    starts: Tensor, sizes: Tensor, bins: Tensor, samples: int, length: int
) -> tuple[Tensor, Tensor]:
    """Along one axis, the (R, bins, 2 * samples) cells that each bin reads, and their weights."""
    offsets = bins[:, None] + (torch.arange(samples, device=bins.device) + 0.5) / samples
    points = starts[:, None, None] + offsets * sizes[:, None, None]
    share = ((points >= -1) & (points <= length)) / samples
    points = points.clamp(0, length - 1)
    low = points.long()
    upper = (points - low) * share
    cells = torch.cat([low, (low + 1).clamp(max=length - 1)], 2)
    return cells, torch.cat([share - upper, upper], 2)
