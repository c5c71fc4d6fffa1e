"""From a decoded frame to what a player shows: RGB, upright, square pixels, standard range."""

import struct
from typing import NamedTuple, cast

import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.reformatter import (
    ColorPrimaries,
    ColorRange,
    ColorTrc,
    Interpolation,
    VideoReformatter,
)
from numpy.typing import NDArray

from ..errors import VideoError
from . import hdr
from .limits import check_size
from .reader import Pixels

# Colour matrices, as H.273 numbers them, that swscale cannot undo.
_EXOTIC = {
    8: "YCgCo", 11: "SMPTE 2085", 12: "derived", 13: "derived", 14: "ICtCp", 15: "IPT",
    16: "YCgCo", 17: "YCgCo",
}  # fmt: skip
_DOLBY_WITH_BASE = (2, 4, 6, 7, 8, 9)  # profiles that always have an ordinary base layer
_BT2020, _BT2020_CONSTANT_LUMINANCE = 9, 10


def check_colours(first: VideoFrame, codec: VideoCodecContext) -> None:
    """Refuse a video that would be shown in false colours."""
    if record := codec.coded_side_data.get("dovi_conf"):
        profile, compatibility = record[2], record[7]
        only_dolby = not compatibility and profile not in _DOLBY_WITH_BASE
    else:  # a copy into another container may have lost the record
        only_dolby = (
            first.color_trc == ColorTrc.UNSPECIFIED
            and first.color_range == ColorRange.JPEG
            and first.side_data.get("DOVI_RPU_BUFFER") is not None
        )
    if only_dolby:
        raise VideoError(
            "Dolby Vision with no compatible base layer cannot be shown in true colour:"
            " convert it first, as with ffmpeg's libplacebo filter"
        )
    if first.colorspace in _EXOTIC:
        raise VideoError(f"its {_EXOTIC[first.colorspace]} colour matrix is not supported")


class Display:
    """Shows every frame of a video at the size and orientation of its first."""

    def __init__(self, first: VideoFrame, pixel_aspect: float) -> None:
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = struct.unpack_from("5i", matrix) if matrix else (1, 0, 0, 0, 1)
        # The matrix shows the stored point (x, y) at (ax + cy, bx + dy).
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._steps = (-1 if down < 0 else 1, -1 if across < 0 else 1)
        width = max(1, round(first.width * pixel_aspect))
        self.size = (first.height, width) if self._transposed else (width, first.height)
        check_size(*self.size)
        self.as_stored = (a > 0 and d > 0 and not self._transposed) and width == first.width
        # Setting a scaler up costs more than using it, so each job keeps its own.
        self._full, self._small = VideoReformatter(), VideoReformatter()

    def rgb(self, frame: VideoFrame) -> Pixels:
        return self._convert(frame, self._full, *self.size, Interpolation.BICUBIC)

    def thumbnail(self, frame: VideoFrame, width: int, height: int) -> Pixels:
        return self._convert(frame, self._small, width, height, Interpolation.AREA)

    def _convert(
        self, frame: VideoFrame, scaler: VideoReformatter, width: int, height: int, how: int
    ) -> Pixels:
        if self._transposed:
            width, height = height, width
        if frame.colorspace == _BT2020_CONSTANT_LUMINANCE:  # close, and nearly always a wrong tag
            frame.colorspace = _BT2020
        high_range = frame.color_trc in (hdr.PQ, hdr.HLG)
        layout = "rgb48le" if high_range else "rgb24"
        scaled = scaler.reformat(frame, width, height, layout, interpolation=how, threads=1)
        pixels = cast(Pixels, scaled.to_ndarray())
        if high_range:
            wide = frame.color_primaries in (ColorPrimaries.BT2020, ColorPrimaries.UNSPECIFIED)
            pixels = hdr.to_sdr(cast(NDArray[np.uint16], pixels), frame.color_trc, wide)
        elif scaled is frame:  # the decoder may still refer to this memory
            pixels = pixels.copy()
        if self.as_stored:
            return np.ascontiguousarray(pixels)
        grid = pixels.view("V3")[..., 0]  # moving whole pixels is three times as fast as bytes
        grid = (grid.T if self._transposed else grid)[:: self._steps[0], :: self._steps[1]]
        return np.ascontiguousarray(grid)[..., None].view(np.uint8)


class Decoded(NamedTuple):
    """A `Picture` that FFmpeg decoded."""

    number: int
    frame: VideoFrame
    display: Display

    def rgb(self) -> Pixels:
        return self.display.rgb(self.frame)

    def thumbnail(self, width: int, height: int) -> Pixels:
        return self.display.thumbnail(self.frame, width, height)
