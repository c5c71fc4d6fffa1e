"""The small Mask R-CNN that finds drawn shapes, and frames to show it."""

from pathlib import Path

import numpy as np

from examples.world.shapes import draw, scatter

CACHE = Path(__file__).parents[2] / "build" / "shapes"


def shapes_detector():
    """`objects.*` settings. The first call in a checkout trains the model."""
    from examples.world import detector

    return detector.shapes_detector(CACHE)


def shape_frames(count, size=(128, 128), seed=1):
    """(count, H, W, 3) pixels, and for each frame its shapes, boxes and masks."""
    rng = np.random.default_rng(seed)
    scenes = [scatter(rng, size) for _ in range(count)]
    pixels, boxes, masks = zip(*(draw(shapes, rng, size) for shapes in scenes), strict=True)
    return np.stack(pixels), list(zip(scenes, boxes, masks, strict=True))
