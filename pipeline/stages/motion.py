"""One vector for the short window of frames around each sampled frame."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...extractors.embeddings.motion_files import NETWORKS, motion_file
from ..stage import Arrays, Batch, Runtime, Settings, Stage, Timeline, Video


class MotionSettings(Settings):
    model: str = "s3d"
    weights: str | None = None  # a checkpoint file, in place of the Kinetics-400 weights
    window: int = Field(16, ge=1, le=256)  # frames
    fps: float = Field(15, gt=0)  # within a window; torchvision evaluates its networks at 15
    size: int | None = Field(None, ge=32, le=1024)  # of the square input; unset: the model's own


def windows(timeline: Timeline, length: int, fps: float) -> NDArray[np.int64]:
    """(T, length) source numbers: the frames nearest to times 1 / fps apart.

    The sampled frame is at `length // 2`. Beyond the video's ends, the end frames repeat.
    """
    times = timeline.time_of(timeline.sampled)[:, None] + (np.arange(length) - length // 2) / fps
    return timeline.numbers[np.searchsorted((timeline.times[1:] + timeline.times[:-1]) / 2, times)]


@dataclass
class _Progress:
    windows: NDArray[np.int64]  # (U, length): each different window, in order
    of_sample: NDArray[np.int64]  # (T,) rows of `windows`
    features: NDArray[Any]  # (U, D), filled up to `done`
    done: int = 0
    frames: dict[int, Any] = field(default_factory=dict)  # prepared, while a window needs them


class MotionStage(Stage[MotionSettings]):
    Settings = MotionSettings
    axes = {"*": ("frame",)}
    decodes = True
    repeatable = True

    def expected_bytes(self, frames: int) -> int:
        _, width = NETWORKS.get(self.settings.model, ("", 0))
        return frames * width * np.dtype(self.feature_dtype).itemsize

    def files(self) -> dict[str, Path]:
        return {"weights": motion_file(self.settings.model, self.settings.weights)}

    def setup(self, runtime: Runtime) -> None:
        from ...extractors.embeddings.motion import MotionNetwork

        settings = self.settings
        key = settings.model, settings.weights, settings.window, settings.size
        self.network = runtime.shared(key, lambda: MotionNetwork(*key, runtime.device))

    def wanted(self, video: Video) -> NDArray[np.int64]:
        return np.unique(windows(video.timeline, self.settings.window, self.settings.fps))

    def consume(self, batch: Batch) -> None:
        prepared = self.network.prepare(batch.pixels)
        for video, number, frame in zip(batch.videos, batch.numbers, prepared, strict=True):
            self._progress(video).frames[number] = frame
        for video, last in dict(zip(batch.videos, batch.numbers, strict=True)).items():
            self._advance(video, last)

    def keep(self, video: Video, number: int, found: Arrays) -> None:
        """`number` counts windows, not frames."""
        progress = self._progress(video)
        progress.features[number] = found["features"]
        progress.done += number == progress.done

    def has(self, video: Video, number: int) -> bool:
        progress = self._progress(video)
        return bool((number < progress.windows[progress.done :, 0][:1]).all())

    def finish(self, video: Video) -> Arrays:
        progress = video.notes.pop(self.name)
        assert progress.done == len(progress.windows)
        return {"features": progress.features[progress.of_sample]}

    def _progress(self, video: Video) -> _Progress:
        if self.name not in video.notes:
            every = windows(video.timeline, self.settings.window, self.settings.fps)
            different, of_sample = np.unique(every, axis=0, return_inverse=True)
            shape = len(different), NETWORKS[self.settings.model][1]
            features = np.zeros(shape, self.feature_dtype)
            video.notes[self.name] = _Progress(different, of_sample.ravel(), features)
        return video.notes[self.name]

    def _advance(self, video: Video, last: int) -> None:
        """Run the windows that end by frame `last`, and forget the frames before the next one."""
        import torch

        progress = self._progress(video)
        ready = int(np.searchsorted(progress.windows[:, -1], last, side="right"))
        step = max(1, 128 // self.settings.window)
        while progress.done < ready:
            numbers = progress.windows[progress.done : min(progress.done + step, ready)]
            frames = torch.stack([progress.frames[number] for number in numbers.ravel().tolist()])
            for features in self.network(frames.unflatten(0, numbers.shape)).cpu().numpy():
                self.record(video, progress.done, {"features": features.astype(self.feature_dtype)})
        first = progress.windows[progress.done :, 0][:1].min(initial=last + 1)
        progress.frames = {n: frame for n, frame in progress.frames.items() if n >= first}
