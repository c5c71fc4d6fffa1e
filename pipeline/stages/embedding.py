"""What the stages that put whole frames through a timm network have in common."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from ...extractors.runtime.weights import timm_file
from ..stage import Arrays, Batch, Runtime, Settings, Stage, Video


class EmbeddingSettings(Settings):
    model: str = "resnet50.a1_in1k"
    weights: str | None = None  # a checkpoint file, in place of the model's weights on the hub
    squash: bool = False  # resize the whole frame to the network's input instead of cropping it
    size: PositiveInt | None = None  # the side of the network's input, in place of its own


E = TypeVar("E", bound=EmbeddingSettings)


class EmbeddingStage(Stage[E]):
    """Stages with the same network share it, and share the features of a frame."""

    decodes = True
    repeatable = True

    @property
    def network_key(self) -> Hashable:
        return self.settings.model, self.settings.weights, self.settings.squash, self.settings.size

    def files(self) -> dict[str, Path]:
        file = timm_file(self.settings.model, self.settings.weights)
        return {"weights": file}

    def setup(self, runtime: Runtime) -> None:
        from ...extractors.embeddings.frame_network import FrameNetwork

        s = self.settings
        self.network = runtime.shared(
            self.network_key,
            lambda: FrameNetwork(s.model, s.weights, runtime.device, squash=s.squash, size=s.size),
        )

    def consume(self, batch: Batch) -> None:
        features = self.network(batch.pixels).cpu().numpy().astype(self.feature_dtype)
        for video, number, feature in zip(batch.videos, batch.numbers, features, strict=True):
            self.record(video, number, {"features": feature})

    def keep(self, video: Video, number: int, found: Arrays) -> None:
        video.notes.setdefault(self.network_key, {})[number] = found["features"]

    def features(self, video: Video, numbers: NDArray[np.int64]) -> NDArray[Any]:
        """(len(numbers), D): the features of frames that were wanted."""
        known = video.notes[self.network_key]
        return np.stack([known[number] for number in numbers.tolist()])
