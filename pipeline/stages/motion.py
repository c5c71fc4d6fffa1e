"""One vector for the short window of frames around each sampled frame."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from ...extractors.embeddings.motion_files import NETWORKS, motion_file
from ..settings import Settings
from ..stage import Arrays, WindowStage
from .features import feature_bytes, stored

if TYPE_CHECKING:
    from torch import Tensor


class MotionSettings(Settings):
    model: str = "s3d"
    weights: str | None = None  # a checkpoint file, in place of the Kinetics-400 weights
    window: int = Field(16, ge=1, le=256)  # frames
    fps: float = Field(15, gt=0)  # within a window; torchvision evaluates its networks at 15
    size: int | None = Field(None, ge=32, le=1024)  # of the square input; unset: the model's own


class MotionStage(WindowStage):
    Settings = MotionSettings
    settings: MotionSettings
    repeatable = True

    def expected_bytes(self, frames: int) -> int:
        return frames * feature_bytes(NETWORKS.get(self.settings.model, ("", 0))[1], self.precision)

    def files(self) -> dict[str, Path]:
        return {"weights": motion_file(self.settings.model, self.settings.weights)}

    def setup(self) -> None:
        from ...extractors.embeddings.motion import MotionNetwork

        s = self.settings
        key = s.model, s.weights, s.window, s.size, self.runtime.device(self.precision)
        self._embed = self.runtime.shared(key, lambda: MotionNetwork(*key))

    def prepare(self, pixels: Tensor) -> Tensor:
        return self._embed.prepare(pixels)

    def compute(self, windows: Tensor) -> Arrays:
        return {"features": stored(self._embed(windows).cpu().numpy(), self.precision)}
