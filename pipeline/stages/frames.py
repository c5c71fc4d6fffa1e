"""The stage that chooses the frames that every other stage works on."""

from importlib.util import find_spec
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from ..stage import Arrays, Settings, Stage, Video
from ..video import sampling
from ..video.limits import MAX_SAMPLED

FOLDER_FPS = 25.0


class FramesSettings(Settings):
    alternatives = ("count", "fps", "step", "pattern")

    count: int | None = Field(None, ge=1, le=MAX_SAMPLED)
    fps: float | None = Field(None, gt=0)
    step: int | None = Field(None, ge=1)
    pattern: Literal["covgt"] | None = None
    decoder: Literal["pyav", "decord"] = "pyav"
    folder_fps: float = Field(FOLDER_FPS, gt=0)  # a folder of images has no clock of its own

    @model_validator(mode="before")
    @classmethod
    def _default_rule(cls, given: Any) -> Any:
        if isinstance(given, dict) and all(given.get(rule) is None for rule in cls.alternatives):
            return given | {"count": 32}
        return given

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        chosen = [rule for rule in self.alternatives if getattr(self, rule) is not None]
        if len(chosen) > 1:
            raise ValueError(f"set only one of {' and '.join(chosen)}")
        return self

    @field_validator("decoder")
    @classmethod
    def _installed(cls, decoder: str) -> str:
        if decoder == "decord" and not find_spec("decord"):
            raise ValueError("decord is not installed: pip install 'vidgraph[decord]'")
        return decoder

    def positions(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        """The (T,) positions to sample among frames shown at `times` (n,), in seconds."""
        if self.count:
            return sampling.by_count(len(times), self.count)
        if self.fps:
            return sampling.by_rate(times, self.fps)
        if self.step:
            return sampling.by_step(len(times), self.step)
        return sampling.covgt(times)


class FramesStage(Stage[FramesSettings]):
    Settings = FramesSettings
    axes = {"index": ("frame",), "time": ("frame",)}
    decodes = True

    def sample(self, numbers: NDArray[np.int64], times: NDArray[np.float64]) -> NDArray[np.int64]:
        """(T,) source numbers. They may repeat, and under `pattern` they may also step back."""
        return numbers[self.settings.positions(times)]

    def expected_bytes(self, frames: int) -> int:
        return 16 * frames + 16

    def finish(self, video: Video) -> Arrays:
        timeline = video.timeline
        return {
            "index": timeline.sampled,
            "time": timeline.time_of(timeline.sampled),
            "size": np.array(timeline.size, np.int64),
        }
