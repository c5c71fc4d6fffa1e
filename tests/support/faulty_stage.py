"""A stage that decoder processes can import, for testing what a worker does with faults."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from vidgraph.pipeline.stage import Settings, Stage


class Brightness(Stage):
    """Misbehaves in the decoder process, or in its network, as the video's name says."""

    Settings, decodes = Settings, True
    setups = 0

    def setup(self, runtime):
        Brightness.setups += 1

    def wanted(self, video):
        mark = Path(video.entry.path).with_suffix(".seen")
        if video.entry.id == "hangs":
            time.sleep(1000)
        if video.entry.id == "crashes" or (video.entry.id == "once" and not mark.exists()):
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return video.timeline.sampled

    def consume(self, batch):
        import torch

        if len(batch.numbers) > 3:
            raise torch.OutOfMemoryError
        if any(video.entry.id == "raises" for video in batch.videos):
            raise RuntimeError("too dark")
        for video, pixels in zip(batch.videos, batch.pixels, strict=True):
            video.notes.setdefault(self.name, []).append(pixels.float().mean().item())

    def finish(self, video):
        return {"mean": np.array(video.notes[self.name])}
