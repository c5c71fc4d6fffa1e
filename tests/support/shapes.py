"""The small Mask R-CNN that finds drawn shapes, frames to show it, and comparisons."""

from pathlib import Path

import numpy as np

from examples.world.shapes import draw, scatter
from vidgraph.store.masks import paste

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


def assert_equal_stock(found, stock, size, whole_pixels=True):
    """The first slots of each frame hold the stock detections, whose masks are (n, 1, H, W)."""
    assert sum(len(frame["boxes"]) for frame in stock)
    for t, frame in enumerate(stock):
        n = len(frame["boxes"])
        np.testing.assert_allclose(found["boxes"][t, :n], frame["boxes"], atol=0.02)
        np.testing.assert_allclose(found["scores"][t, :n], frame["scores"], atol=1e-4)
        assert found["labels"][t, :n].tolist() == frame["labels"].tolist()
        if "masks" in frame and n:
            ours = paste(found["masks"][t, :n], found["boxes"][t, :n], size, whole_pixels)
            theirs = frame["masks"][:, 0].float().numpy()
            assert ((ours != (theirs > 0.5)) & (abs(theirs - 0.5) > 0.01)).mean() < 3e-4


def assert_same_things(half, exact):
    """Confident float32 boxes are also found in half precision, with nearly the same features.

    A few may move, where rounding decides which of two nearly equal boxes survives suppression.
    """
    confident, matched = np.argwhere(exact["scores"] > 0.8), 0
    for t, slot in confident:
        distances = abs(half["boxes"][t] - exact["boxes"][t, slot]).max(1)
        same = distances.argmin()
        assert half["labels"][t, same] == exact["labels"][t, slot]
        if distances[same] < 1:
            a, b = half["features"][t, same].astype(float), exact["features"][t, slot]
            assert a @ b > 0.99 * np.linalg.norm(a) * np.linalg.norm(b)
            matched += 1
    assert matched > 0.75 * len(confident)
