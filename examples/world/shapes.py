"""Coloured shapes on a mottled background: a world that a small detector learns in a minute."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIZE = 128
KINDS = ("circle", "square", "triangle")
COLOURS = {
    "red": (225, 45, 45),
    "green": (45, 200, 70),
    "blue": (60, 100, 245),
    "yellow": (240, 220, 50),
    "purple": (190, 70, 220),
    "white": (240, 240, 240),
}


class Shape(NamedTuple):
    kind: str
    colour: tuple[int, int, int]
    x: float  # the centre, in pixels
    y: float
    radius: float


def draw(
    shapes: Sequence[Shape], rng: np.random.Generator, size: tuple[int, int] = (SIZE, SIZE)
) -> tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.bool_]]:
    """(H, W, 3) RGB pixels, (k, 4) xyxy boxes and (k, H, W) masks; `size` is (width, height).

    `rng` decides only the background. Later shapes are drawn over earlier ones.
    """
    mottle = Image.fromarray(rng.integers(25, 85, (5, 5, 3), np.uint8))
    pixels = np.array(mottle.resize(size, Image.Resampling.BILINEAR))
    masks = np.zeros((len(shapes), size[1], size[0]), bool)
    for mask, shape in zip(masks, shapes, strict=True):
        u = (np.arange(size[0]) + 0.5 - shape.x) / shape.radius
        v = (np.arange(size[1])[:, None] + 0.5 - shape.y) / shape.radius
        mask[:] = _inside(shape.kind, u, v)
        pixels[mask] = shape.colour
    boxes = [(s.x - s.radius, s.y - s.radius, s.x + s.radius, s.y + s.radius) for s in shapes]
    return pixels, np.array(boxes, np.float32).reshape(-1, 4), masks


def scatter(rng: np.random.Generator, size: tuple[int, int] = (SIZE, SIZE)) -> list[Shape]:
    """One to four random shapes, which may touch but hardly overlap."""
    shapes: list[Shape] = []
    for _ in range(rng.integers(2, 5)):
        radius = rng.uniform(9, 21)
        x, y = rng.uniform(radius, np.subtract(size, radius))
        if all(max(abs(x - s.x), abs(y - s.y)) > 0.8 * (radius + s.radius) for s in shapes):
            colour = list(COLOURS.values())[rng.integers(len(COLOURS))]
            shapes.append(Shape(KINDS[rng.integers(len(KINDS))], colour, x, y, radius))
    return shapes


def _inside(kind: str, u: NDArray[Any], v: NDArray[Any]) -> NDArray[np.bool_]:
    if kind == "circle":
        return u**2 + v**2 <= 1
    half_width = (v + 1) / 2 if kind == "triangle" else 1
    return (np.abs(u) <= half_width) & (np.abs(v) <= 1)
