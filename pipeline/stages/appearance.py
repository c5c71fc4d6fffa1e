"""One feature vector for each sampled frame."""

import numpy as np
from numpy.typing import NDArray

from ..stage import Arrays, Video
from .embedding import EmbeddingSettings, EmbeddingStage


class AppearanceStage(EmbeddingStage[EmbeddingSettings]):
    Settings = EmbeddingSettings
    axes = {"*": ("frame",)}

    def expected_bytes(self, frames: int) -> int:
        return frames * 2048 * np.dtype(self.feature_dtype).itemsize

    def wanted(self, video: Video) -> NDArray[np.int64]:
        return video.timeline.sampled

    def finish(self, video: Video) -> Arrays:
        return {"features": self.features(video, video.timeline.sampled)}
