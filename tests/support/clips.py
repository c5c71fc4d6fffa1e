"""Writing small real videos."""

from fractions import Fraction
from itertools import chain
from pathlib import Path

import av


def write_video(path, frames, fps=25, **options):
    """Encode (H, W, 3) uint8 RGB frames as nearly lossless H.264. `options` go to libx264."""
    frames = iter(frames)
    first = next(frames)
    height, width = first.shape[:2]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{Path(path).absolute()}", "w") as container:
        stream = container.add_stream(
            "libx264",
            rate=Fraction(fps).limit_denominator(1001),
            options={"preset": "veryfast", "crf": "14", "threads": "1"} | options,
        )
        stream.width, stream.height = width, height
        stream.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        for pixels in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return Path(path)
