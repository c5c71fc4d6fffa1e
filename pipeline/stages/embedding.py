"""A unit vector for each sampled frame, in the space that a model shares with text."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ...extractors.embeddings.files import saved_image_text
from ..settings import Settings
from ..stage import FrameStage, Results
from .features import feature_bytes, stored

if TYPE_CHECKING:
    from torch import Tensor


class EmbeddingSettings(Settings):
    model: str = "google/siglip2-base-patch16-224"  # of transformers or OpenCLIP; or a folder


class EmbeddingStage(FrameStage):
    Settings = EmbeddingSettings
    settings: EmbeddingSettings
    repeatable = True

    def expected_bytes(self, frames: int) -> int:
        return frames * feature_bytes(768, self.precision)

    def files(self) -> dict[str, Path]:
        return saved_image_text(self.settings.model).files()

    def setup(self) -> None:
        from ...extractors.embeddings.image_text import image_encoder

        self._embed = image_encoder(self.settings.model, self.runtime.device(self.precision))

    def compute(self, pixels: Tensor) -> Results:
        return {"features": stored(self._embed(pixels), self.precision)}
