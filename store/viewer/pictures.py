"""Frames as small images that a page or a notebook holds in itself."""

import base64
import io
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...redaction import RedactedError
from ..reader import Record

# Each of a video's sorted frame numbers, with its time and its (H, W, 3) RGB pixels.
Decoder = Callable[[Record, Sequence[int]], Iterable[tuple[int, float, NDArray[np.uint8]]]]

# A track's colour is the one at its id, counted round.
PALETTE = (
    *("#4cc9f0", "#ffb454", "#ff6b9d", "#7ee787", "#b79cff", "#ffe066", "#5eead4", "#ff8266"),
    *("#8fb0ff", "#c8e35a", "#f0a0f0", "#d9b48f", "#a5f3fc", "#ffc2c2", "#3fcf8e", "#e879f9"),
    "#e0e7ff",
)


class Picture(NamedTuple):
    time: float
    image: Image.Image


def pictures_of(
    record: Record, numbers: Collection[int], decode: Decoder, side: int
) -> tuple[dict[int, Picture], str | None]:
    """Frames of at most `side` pixels each way, by number; or none of them, and why."""
    found = {}
    try:
        for number, time, pixels in decode(record, sorted(numbers)):
            image = Image.fromarray(pixels)
            scale = min(1, side / max(image.size))
            size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
            found[number] = Picture(time, image.resize(size, reducing_gap=2))
    except RedactedError as error:
        return {}, str(error)
    return found, None


def picture_url(image: Image.Image) -> str:
    return _data_url(image, "webp", quality=70, method=1)


def mask_url(grid: NDArray[np.uint8]) -> str:
    # Steepened round one half, so that the browser's smoothing draws the mask's true edge.
    steep = np.clip((grid.astype(np.int16) - 128) * 4 + 128, 0, 255).astype(np.uint8)
    return _data_url(Image.fromarray(steep), "png")


def _data_url(image: Image.Image, format: str, **options: int) -> str:
    file = io.BytesIO()
    image.save(file, format, **options)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"
