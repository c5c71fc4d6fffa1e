"""Gathering decoded frames into batches, and running them through the stages' networks."""

import logging
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...extractors.runtime.device import Device
from ..errors import cause_of
from ..planning.recipe import Stages
from ..stage import Batch, Stage, Video
from .decoder_process import Frame, Lane

log = logging.getLogger(__name__)

BYTES_A_FRAME = 8 << 20  # frames above this size make for shorter batches
PATIENCE = 0.5  # seconds that a GPU's batch waits for frames of other videos


@dataclass
class _Waiting:
    lane: Lane
    since: float = field(default_factory=time.monotonic)
    frames: list[tuple[Video, int, NDArray[np.uint8]]] = field(default_factory=list)


class Batcher:
    """A GPU's batches are filled across videos of one frame size. A CPU gains nothing from that."""

    def __init__(self, stages: Stages, device: Device, cores: int) -> None:
        self._stages, self._device = stages, device
        self._across_videos = device.torch.type != "cpu"
        self.size = 32 if self._across_videos else min(max(8, 4 * cores), 32)
        self._most = dict.fromkeys(stages, self.size)  # lowered when a stage runs out of memory
        self._waiting: dict[Hashable, _Waiting] = {}

    def add(self, video: Video, frame: Frame) -> None:
        for lane in frame.lanes:
            key = lane, (frame.pixels.shape if self._across_videos else video)
            frames = self._waiting.setdefault(key, _Waiting(lane)).frames
            frames.append((video, frame.number, frame.pixels))
            if len(frames) * max(frame.pixels.nbytes, BYTES_A_FRAME) >= self.size * BYTES_A_FRAME:
                self._run(key)

    def drained(self, video: Video, hurry: bool) -> bool:
        """Whether all frames of a fully decoded video have run; runs them if it is time to."""
        for key, waiting in list(self._waiting.items()):
            if any(owner is video for owner, _, _ in waiting.frames):
                fresh = time.monotonic() - waiting.since < PATIENCE
                if self._across_videos and fresh and not hurry:
                    return False
                self._run(key)
        return True

    def _run(self, key: Hashable) -> None:
        waiting = self._waiting.pop(key)
        if frames := [f for f in waiting.frames if f[0].failures.keys() != set(waiting.lane)]:
            videos, numbers, pixels = (list(column) for column in zip(*frames, strict=True))
            with torch.inference_mode(), np.errstate(over="ignore"):  # overflow fails the video
                batch = Batch(self._device.upload(pixels), videos, numbers)
                for name in waiting.lane:
                    self._consume(self._stages[name], batch)

    def _consume(self, stage: Stage[Any], batch: Batch) -> None:
        frames = enumerate(zip(batch.videos, batch.numbers, strict=True))
        rows = [
            row
            for row, (video, n) in frames
            if stage.name not in video.failures and not stage.has(video, n)
        ]
        most = self._most[stage.name]
        while rows:
            part = batch.take(rows[:most])
            size = len(part.videos)
            try:
                stage.consume(part)
            except torch.AcceleratorError:
                raise  # the device is lost: every later video would fail too
            except Exception as error:
                if isinstance(error, torch.OutOfMemoryError) and size > 1:
                    most = self._most[stage.name] = size // 2
                    log.warning("%s ran out of memory; batches are now %d", stage.name, most)
                    continue
                if len(set(part.videos)) > 1:
                    most = 1  # find the video that is to blame
                    continue
                part.videos[0].failures[stage.name] = f"{stage.name}: {cause_of(error)}"
            rows = [row for row in rows[size:] if stage.name not in batch.videos[row].failures]
