"""From frames to a fixed number of slots, each with a box and everything stored about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import clip_boxes_to_image

from ..optimize.cuda_graphs import Replayed
from ..optimize.fallback import fastest
from ..runtime.device import Device
from ..tracking.descriptor import describe
from .detectors.base import Detector, Encoded
from .regions import RegionNetwork, probe_picture
from .selection import Selection
from .suppression import fill_slots


def checked_detector(name: str, load: Callable[[Device], Detector], device: Device) -> Detector:
    """`load`, on the fastest path on which the detector gives what its stock layers give."""
    pixels, boxes = probe_picture(device)

    def probe(detector: Detector) -> list[Tensor]:
        encoded = detector.encode(pixels)
        return [encoded.early.values, encoded.features(boxes), *encoded.heads(boxes)]

    return fastest(name, device, load, probe)


@dataclass
class ObjectFinder:
    detector: Detector
    selection: Selection
    device: Device
    regions: RegionNetwork | None = None  # in place of the detector's own features
    masks: bool = False  # if the detector has them

    def __post_init__(self) -> None:
        can_replay = getattr(self.detector, "never_waits", False) and self.device.optimize
        self._detect = Replayed(self._find) if can_replay else self._find

    def __call__(
        self, pixels: Tensor, given: Sequence[NDArray[np.float32] | None]
    ) -> dict[str, Tensor]:
        """The (B, N, ...) arrays of (B, H, W, 3) uint8 RGB frames. Empty slots hold zeros.

        A frame's `given` boxes, (k, 5) xyxy and score, replace detection and get the label -1.
        """
        if all(boxes is None for boxes in given):
            return self.device.map(self._detect, pixels)
        table = np.zeros((len(given), self.selection.count, 7), np.float32)
        for frame, boxes in zip(table, given, strict=True):
            if boxes is not None:
                rows = self.selection.of_given(boxes)
                frame[: len(rows), :5], frame[: len(rows), 5:] = rows, (-1, 1)
        is_given = torch.tensor([boxes is not None for boxes in given])
        return self.device.map(self._find, pixels, torch.from_numpy(table), is_given)

    def _find(self, pixels: Tensor, *given: Tensor) -> dict[str, Tensor]:
        encoded = self.detector.encode(pixels)
        slots = self._choose(encoded, *given)
        if not self.device.runs_ahead:  # slots that are empty in every frame go through no head
            slots = slots[:, : max(1, int(slots[..., 6].sum(1).max()))]
        boxes, labels, valid = slots[..., :4], slots[..., 5].long(), slots[..., 6] > 0
        seen = clip_boxes_to_image(boxes, pixels.shape[1:3])  # given boxes may leave the frame
        features = self.regions(pixels, seen) if self.regions else encoded.features(seen)
        found = {
            "boxes": boxes,
            "scores": slots[..., 4],
            "labels": labels.int(),
            "valid": valid,
            "features": features.float(),
            "descriptors": describe(encoded.early, pixels, seen).half(),
        }
        if self.masks and (masks := encoded.masks(boxes, labels)) is not None:
            found["masks"] = (masks * 255).round().to(torch.uint8)
        for name, values in found.items():
            inner = values.dim() - 2
            values = values.masked_fill(~valid.view(*valid.shape, *[1] * inner), 0)
            found[name] = F.pad(values, [0, 0] * inner + [0, self.selection.count - valid.shape[1]])
        return found

    def _choose(self, encoded: Encoded, *given: Tensor) -> Tensor:
        """As `fill_slots`. `given` is such a table and the frames that it is for, on the CPU."""
        if not given:
            return fill_slots(encoded.detect(), self.selection)
        table, is_given = (each.to(self.device.torch, non_blocking=True) for each in given)
        if given[1].all():
            return table
        found = fill_slots(encoded.detect(), self.selection)
        found = F.pad(found, (0, 0, 0, table.shape[1] - found.shape[1]))
        return table.where(is_given[:, None, None], found)
