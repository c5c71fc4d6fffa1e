"""Frames as small images that a page or a notebook holds in itself."""

import base64
import io
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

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


def draw_boxes(image: Image.Image, objects: list[dict[str, Any]], scale: float) -> Image.Image:
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    keys = (each["slot"] if each["track"] < 0 else each["track"] for each in objects)
    colours = [PALETTE[key % len(PALETTE)] for key in keys]
    for each, colour in zip(objects, colours, strict=True):
        x1, y1, x2, y2 = (side * scale for side in each["box"])
        draw.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=3)
    # The best box is the first, so its name goes on top.
    for each, colour in zip(objects[::-1], colours[::-1], strict=True):
        name = each["label"] + f" {each['track']}" * (each["track"] >= 0)
        width = draw.textlength(name, font) + 6
        x = max(0, min(each["box"][0] * scale, image.width - width))
        y = max(0, each["box"][1] * scale - 19)
        draw.rectangle((x, y, x + width, y + 19), colour)
        draw.text((x + 3, y), name, "#0b0e14", font)
    return image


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
