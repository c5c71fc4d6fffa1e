"""How unlike two pictures are, once movement and exposure are allowed for."""

from __future__ import annotations

import numpy as np

from .alignment import Floats, picture_area

PATCH = (6, 8)  # pixels; each patch finds its own match
REACH = 2  # and may move this far to find it
NOISE = 1.0  # squared grey levels; slopes below this are not edges
ALIKE = 0.1  # pictures that match so well where they lie are not searched


def slopes(images: Floats) -> Floats:
    """(B, 2, h, w) differences of (B, h, w) images from the pixels to the left and above."""
    result = np.zeros((len(images), 2, *images.shape[1:]), np.float32)
    result[:, 0, :, 1:] = np.diff(images, axis=2)
    result[:, 1, 1:] = np.diff(images, axis=1)
    return result


def _levelled(edges: Floats) -> Floats:
    """Faint and strong edges count about the same, so that a logo cannot outweigh a scene."""
    energy = np.square(edges).sum(1, keepdims=True)
    typical = np.sqrt(energy).mean((2, 3), keepdims=True)
    return edges / np.sqrt(energy + np.square(typical) + NOISE)


def mismatch(first: Floats, second: Floats) -> Floats:
    """(B,) shares of edges without a match: 0 for one scene, about 0.55 for unrelated pictures.

    Both are (B, h, w) grey images, a whole number of patches in size.
    """
    _, height, width = first.shape
    area = picture_area(np.maximum(first, second)).astype(np.float32)[:, None]
    first, second = _levelled(slopes(first) * area), _levelled(slopes(second) * area)
    # The constant keeps two featureless pictures from differing by their noise.
    total = (np.square(first) + np.square(second)).sum((1, 2, 3)) + height * width / 40
    unmatched = np.square(first - second).sum((1, 2, 3))
    unsure = np.flatnonzero(unmatched > ALIKE * total)
    if len(unsure):
        first = first[unsure]
        second = np.pad(second[unsure], ((0, 0), (0, 0), (REACH, REACH), (REACH, REACH)))
        down = np.tile(np.eye(height // PATCH[0], dtype=np.float32).repeat(PATCH[0], axis=1), 2)
        across = np.eye(width // PATCH[1], dtype=np.float32).repeat(PATCH[1], axis=0)
        errors = []
        for y, x in np.ndindex(2 * REACH + 1, 2 * REACH + 1):
            squares = np.square(first - second[..., y : y + height, x : x + width])
            errors.append(down @ squares.reshape(len(unsure), 2 * height, width) @ across)
        unmatched[unsure] = np.min(errors, axis=0).sum((1, 2))
    return unmatched / total
