"""What every detector family provides."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass
class Candidates:
    """A detector's K best guesses for each of B frames, best first, on the device."""

    boxes: Tensor  # (B, K, 4) float32 xyxy in the frame's pixels, clipped to it
    scores: Tensor  # (B, K) float32; negative where the row is padding
    labels: Tensor  # (B, K) int64


@dataclass
class FeatureMap:
    """A backbone's output. A frame's pixel (x, y) lies at (x * scale[0], y * scale[1]) in it."""

    values: Tensor  # (B, C, h, w)
    scale: tuple[float, float]


class Encoded(Protocol):
    """Frames after one pass through a detector's backbone. Boxes are in the frame's pixels."""

    @property
    def early(self) -> FeatureMap:
        """The backbone at stride 8, where look-alikes still differ. Linking pools from it."""

    def detect(self) -> Candidates:
        """Run the detection heads."""

    def heads(self, boxes: Tensor) -> list[Tensor]:
        """What the heads give, before anything is ranked: to compare two builds of a detector."""

    def features(self, boxes: Tensor) -> Tensor:
        """(B, N, D): the RoI-aligned feature of each of the (B, N, 4) boxes."""

    def masks(self, boxes: Tensor, labels: Tensor) -> Tensor | None:
        """(B, N, M, M) probabilities on a grid over each box; None without a mask head.

        Where a label is negative, the mask is that of the class which suits the box best.
        """


class Detector(Protocol):
    def encode(self, pixels: Tensor) -> Encoded:
        """Resize and normalise (B, H, W, 3) uint8 RGB frames, and run the backbone."""
