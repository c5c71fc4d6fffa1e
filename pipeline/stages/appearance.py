"""One feature vector for each sampled frame."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from ...extractors.embeddings.files import backbone_files
from ..settings import Settings
from ..stage import FrameStage, Results
from .features import feature_bytes, stored

if TYPE_CHECKING:
    from torch import Tensor


class AppearanceSettings(Settings):
    model: str = "resnet50.a1_in1k"  # of timm or of transformers, or a folder
    weights: str | None = None  # a checkpoint file, in place of the model's weights on the hub
    squash: bool = False  # resize the whole frame to the network's input instead of cropping it
    size: PositiveInt | None = None  # the side of the network's input, in place of its own


class AppearanceStage(FrameStage):
    Settings = AppearanceSettings
    settings: AppearanceSettings
    repeatable = True

    @property
    def network(self) -> Hashable:
        s = self.settings
        return s.model, s.weights, s.squash, s.size, self.precision

    def expected_bytes(self, frames: int) -> int:
        return frames * feature_bytes(2048, self.precision)

    def files(self) -> dict[str, Path]:
        return backbone_files(self.settings.model, self.settings.weights)

    def setup(self) -> None:
        from ...extractors.embeddings.backbones import load_backbone

        s, device = self.settings, self.runtime.device(self.precision)
        self._embed = self.runtime.shared(
            self.network, lambda: load_backbone(s.model, s.weights, device, s.squash, s.size)
        )

    def compute(self, pixels: Tensor) -> Results:
        return {"features": stored(self._embed(pixels), self.precision)}
