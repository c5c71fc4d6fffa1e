"""One vector for the short window of frames around each sampled frame."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field, ValidationInfo, field_validator

from ...extractors.embeddings.files import TORCHVISION_VIDEO, motion_files, own_window
from ...extractors.errors import ModelError
from ..settings import Settings
from ..stage import Results, WindowStage
from .features import feature_bytes, stored

if TYPE_CHECKING:
    from torch import Tensor


class MotionSettings(Settings):
    model: str = "s3d"  # of torchvision or of transformers, or a folder
    weights: str | None = None  # a checkpoint file, in place of the official weights
    # Frames, their rate, and the side of the square input. Unset, they are the model's own.
    window: int | None = Field(None, ge=1, le=256)
    fps: float | None = Field(None, gt=0)
    size: int | None = Field(None, ge=32, le=1024)

    @field_validator("window", "fps")
    @classmethod
    def _unless_its_own(cls, value: float | None, info: ValidationInfo) -> float | None:
        """Stating the model's own must not make two recipes differ."""
        own = TORCHVISION_VIDEO.get(info.data.get("model", ""))
        return None if value == getattr(own, str(info.field_name), None) else value


class MotionStage(WindowStage):
    Settings = MotionSettings
    settings: MotionSettings
    repeatable = True

    @cached_property
    def window(self) -> int:
        return self.settings.window or own_window(self.settings.model)[0]

    @cached_property
    def fps(self) -> float:
        if fps := self.settings.fps or own_window(self.settings.model)[1]:
            return fps
        model = self.settings.model
        raise ModelError(f"the rate that {model} was trained on is unknown: set {self.name}.fps")

    def expected_bytes(self, frames: int) -> int:
        listed = TORCHVISION_VIDEO.get(self.settings.model)
        return frames * feature_bytes(listed.width if listed else 1024, self.precision)

    def files(self) -> dict[str, Path]:
        _ = self.fps  # refused before any download
        return motion_files(self.settings.model, self.settings.weights)

    def setup(self) -> None:
        from ...extractors.embeddings.motion import MotionNetwork

        s = self.settings
        key = s.model, s.weights, self.window, s.size, self.runtime.device(self.precision)
        self._embed = self.runtime.shared(key, lambda: MotionNetwork(*key))

    def prepare(self, pixels: Tensor) -> Tensor:
        return self._embed.prepare(pixels)

    def compute(self, windows: Tensor) -> Results:
        return {"features": stored(self._embed(windows), self.precision)}
