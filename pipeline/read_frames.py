"""`vidgraph.read_frames`: the very pixels that the stages see."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .errors import VideoError
from .stages.frames import FramesSettings
from .video.reader import Pixels, Reader, Renumbered, blaming
from .video.sources import open_video
from .video.timeline import FOLDER_FPS


@dataclass(frozen=True)
class Frames:
    pixels: Pixels  # (T, H, W, 3) RGB, upright, in display proportions
    index: NDArray[np.int64]  # (T,) source frame numbers
    time: NDArray[np.float64]  # (T,) seconds from the file's first frame


def read_frames(
    path: str | os.PathLike[str],
    *,
    count: int | None = None,
    fps: float | None = None,
    step: int | None = None,
    pattern: str | None = None,
    start: float | None = None,
    end: float | None = None,
    decoder: str = "pyav",
    folder_fps: float = FOLDER_FPS,
) -> Frames:
    """The frames that `extract` would sample: 32, or by `count`, `fps`, `step` or `pattern`."""
    rule = {"count": count, "fps": fps, "step": step, "pattern": pattern}
    settings = FramesSettings.model_validate(rule | {"decoder": decoder, "folder_fps": folder_fps})
    with open_video(path, start, end, decoder, folder_fps=folder_fps) as reader:
        while True:  # a reader corrects itself a bounded number of times
            with suppress(Renumbered):
                return _read_sample(reader, settings)


def _read_sample(reader: Reader, settings: FramesSettings) -> Frames:
    width, height = reader.size
    with blaming(reader.request.path):
        positions = settings.positions(reader.times)
        needed = len(positions) * height * width * 3
        if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise VideoError(
                f"{len(positions):,} frames need {needed / 1e9:,.0f} GB, more than this machine has"
            )
    index = reader.numbers[positions]
    pixels = np.empty((len(index), height, width, 3), np.uint8)
    rows = defaultdict(list)
    for row, number in enumerate(index.tolist()):
        rows[number].append(row)

    def put(number: int, frame: Pixels) -> None:
        pixels[rows[number]] = frame

    reader.deliver(index, put)
    return Frames(pixels, index, reader.times[positions])
