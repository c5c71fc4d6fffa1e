"""Our own batch memory and RoI poolers, against the library calls that could replace them."""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils.data import DataLoader
from torchvision.ops import MultiScaleRoIAlign, roi_align

import vidgraph
from vidgraph.extractors.objects.detectors.base import FeatureMap
from vidgraph.extractors.objects.detectors.rcnn.roi_align import RoiAlign
from vidgraph.extractors.objects.pooling import roi_mean
from vidgraph.store.training import dataset

from ..report import Row, main, seconds
from .loading import ARRAYS, BATCH, build, rates


def library_memory(name: str, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """As `default_collate` gets it."""
    if torch.utils.data.get_worker_info() is None:
        return torch.empty(shape, dtype=dtype)
    storage = torch.UntypedStorage._new_shared(torch.Size(shape).numel() * dtype.itemsize)
    return torch.empty(0, dtype=dtype).set_(storage).resize_(shape)


def batches() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        build(url := Path(scratch, "store"), Path(scratch, "unused.h5"))
        videos = vidgraph.Dataset(url, ARRAYS)
        for workers in 0, 2:
            options = {"num_workers": workers, "persistent_workers": workers > 0}
            found = []
            for allocate in dataset.allocate, library_memory:
                with mock.patch.object(dataset, "allocate", allocate):
                    loader = DataLoader(videos, BATCH, True, collate_fn=vidgraph.collate, **options)
                    found += rates(loader)
            ours, theirs = (f"{rate:.0f} videos/s" for rate in found)
            ratio = f"{found[0] / found[1]:.1f}x"
            yield Row(f"Reused batch memory, {workers} workers", ours, f"torch: {theirs}", ratio)


def compare(work: str, *calls: Callable[[], Any]) -> Row:
    rounds = [[seconds(call) for call in calls] for _ in range(8)]
    ours, theirs = (1000 * statistics.median(each) for each in zip(*rounds[1:], strict=True))
    return Row(work, f"{ours:.1f} ms", f"torchvision: {theirs:.1f} ms", f"{theirs / ours:.1f}x")


def random_boxes(count: int) -> torch.Tensor:
    corners = torch.rand(count, 2) * torch.tensor([1000, 500])
    return torch.cat([corners, corners + 16 * 20 ** torch.rand(count, 2)], 1)


def feature_map(channels: int, stride: int) -> torch.Tensor:
    values = torch.rand(1, channels, 800 // stride, 1344 // stride)
    return values.contiguous(memory_format=torch.channels_last)


@torch.inference_mode()
def poolers() -> list[Row]:
    torch.manual_seed(0)
    last, boxes = feature_map(2048, 32), random_boxes(20)
    strides, proposals = [4, 8, 16, 32], random_boxes(1000)
    levels = {str(stride): feature_map(256, stride) for stride in strides}
    stock, frames = MultiScaleRoIAlign(list(levels), 7, 2), torch.zeros(1000, dtype=torch.long)
    return [
        compare(
            "The mean of 20 boxes in DETR's last map",
            lambda: roi_mean(FeatureMap(last, (1 / 32, 1 / 32)), boxes[None]),
            lambda: roi_align(last, [boxes], 1, 1 / 32, aligned=True),
        ),
        compare(
            "1,000 proposals from a feature pyramid",
            lambda: RoiAlign(7, 2, False).crop(list(levels.values()), strides, proposals, frames),
            lambda: stock(levels, [proposals], [(800, 1344)]),
        ),
    ]


def run(data: Path) -> Iterator[Row]:
    yield from batches()
    yield from poolers()


if __name__ == "__main__":
    main(run)
