"""The stage that chooses the frames that other stages work on, unless they have their own."""

from importlib.util import find_spec
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from ...store.format.spec import FRAME
from ..stage import Arrays, Stage, Video
from ..video.sampling import Sampling
from ..video.timeline import FOLDER_FPS


class FramesSettings(Sampling):
    decoder: Literal["pyav", "decord"] = "pyav"
    folder_fps: float = Field(default=FOLDER_FPS, gt=0)

    @field_validator("decoder")
    @classmethod
    def _installed(cls, decoder: str) -> str:
        if decoder == "decord" and not find_spec("decord"):
            raise ValueError("decord is not installed: pip install 'vidgraph[decord]'")
        return decoder


class FramesStage(Stage):
    Settings = FramesSettings
    axes = {"index": (FRAME,), "time": (FRAME,)}

    def expected_bytes(self, frames: int) -> int:
        return 16 * frames + 16

    def finish(self, video: Video, gathered: Arrays) -> Arrays:
        sampled, timeline = video.sample(self.sampling), video.timeline
        size = np.array(timeline.size, np.int64)
        return {"index": sampled, "time": timeline.time_of(sampled), "size": size}
