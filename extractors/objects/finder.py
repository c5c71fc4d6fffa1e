"""From frames to a fixed number of slots, each with a box and everything stored about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import clip_boxes_to_image

from ..optimize.fallback import fastest
from ..runtime.device import Device
from ..tracking.descriptor import describe
from .detectors.base import Detector, Encoded
from .regions import RegionNetwork, probe_picture
from .selection import Selection

Rows = NDArray[np.float32]  # (k, 6): xyxy, score and label, best first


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

    def __call__(
        self, pixels: Tensor, given: Sequence[NDArray[np.float32] | None]
    ) -> dict[str, NDArray[Any]]:
        """The (B, N, ...) arrays of (B, H, W, 3) uint8 RGB frames. Empty slots hold zeros.

        A frame's `given` boxes, (k, 5) xyxy and score, replace detection and get the label -1.
        """

        def run(part: Tensor, frames: Tensor) -> dict[str, Tensor]:
            return self._find(part, [given[frame] for frame in frames.tolist()])

        found = self.device.map(run, pixels, torch.arange(len(pixels)))
        return {name: values.cpu().numpy() for name, values in found.items()}

    def _find(self, pixels: Tensor, given: list[NDArray[np.float32] | None]) -> dict[str, Tensor]:
        encoded = self.detector.encode(pixels)
        chosen = self._choose(encoded, given)
        # Slots that are empty in every frame go through no head.
        used = max(1, *map(len, chosen))
        table = np.zeros((len(chosen), used, 7), np.float32)
        for frame, rows in zip(table, chosen, strict=True):
            frame[: len(rows), :6], frame[: len(rows), 6] = rows, 1
        slots = torch.from_numpy(table).to(pixels.device, non_blocking=True)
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
            found[name] = F.pad(values, [0, 0] * inner + [0, self.selection.count - used])
        return found

    def _choose(self, encoded: Encoded, given: list[NDArray[np.float32] | None]) -> list[Rows]:
        if any(boxes is None for boxes in given):
            guesses = encoded.detect()
            columns = [guesses.boxes, guesses.scores[..., None], guesses.labels[..., None]]
            detected = torch.cat(columns, 2).cpu().numpy()  # one wait for the whole batch
            if not np.isfinite(detected).all():
                raise FloatingPointError("the detector gave values that are not finite")
        return [
            self.selection.of_detections(detected[frame])
            if boxes is None
            else np.insert(self.selection.of_given(boxes), 5, -1, axis=1)
            for frame, boxes in enumerate(given)
        ]
