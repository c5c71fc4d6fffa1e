"""Writing small real videos."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray


def write_video(
    path: Path, frames: Iterable[NDArray[np.uint8]], fps: float = 25, **options: str
) -> Path:
    """Encode (H, W, 3) RGB frames as nearly lossless H.264. `options` go to libx264."""
    frames = iter(frames)
    first = next(frames)
    height, width = first.shape[:2]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path.absolute()}", "w") as container:
        options = {"preset": "veryfast", "crf": "14", "threads": "1"} | options
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.width, codec.height = width, height
        codec.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        for pixels in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path
