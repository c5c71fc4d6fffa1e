"""Where one box lies from another, as the viewer sees it."""

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import TINY, area, centre, coverage, gap, shared_extent, sides, size

SPATIAL = ("left of", "right of", "above", "below", "within", "overlaps", "near")

# Chosen on VRD's training split.
_BESIDE, _OVER = 0.9, 0.35  # share of the shorter side that must stick out past the other box
_ASKEW = 0.75  # how far a box may stick out sideways and still be plainly above or below
_LEVEL = 4  # boxes this many times farther apart across than down are side by side anyway
_WITHIN = 0.9  # share of a box that another must cover to hold it


def neighbours(boxes: NDArray, count: int) -> NDArray[np.bool_]:
    """(n, n) symmetric: pairs in which one box is among the `count` nearest to the other."""
    a, b = boxes[:, None], boxes[None]
    # Centres settle the order among boxes that touch.
    distance = gap(a, b) + np.linalg.norm(centre(a) - centre(b), axis=-1) / 4
    # Relative to the smaller box, or a table would be the neighbour of all that it passes behind.
    distance = distance / np.minimum(size(a), size(b))
    np.fill_diagonal(distance, np.inf)
    chosen = np.zeros(distance.shape, bool)
    np.put_along_axis(chosen, np.argsort(distance, 1, kind="stable")[:, :count], True, 1)
    np.fill_diagonal(chosen, False)
    return chosen | chosen.T


def spatial_scores(boxes: NDArray) -> NDArray[np.float32]:
    """(n, n, len(SPATIAL)) for (n, 4) xyxy boxes: subject, object, predicate; 0 where untrue.

    A pair has at most one predicate, stated once: the earlier box is the subject, except that the
    subject of "within" is the inner box. A score from 0.5 to 1 says how clear the case is.
    """
    a, b = boxes[:, None], boxes[None]
    offset = centre(b) - centre(a)
    apart = 1 - shared_extent(a, b) / np.minimum(sides(a), sides(b))  # above 1 with a gap between
    (apart_x, apart_y), (dx, dy) = np.moveaxis(apart, -1, 0), np.moveaxis(abs(offset), -1, 0)
    covered = np.maximum(coverage(a, b), coverage(b, a))
    smaller = 2 * area(a) < area(b)
    # A pair that lies on a diagonal gets no direction: people do not agree on one.
    cases = [
        (apart_x >= _BESIDE) & ((apart_y < _OVER) | (dx > _LEVEL * dy)),
        (apart_y >= _OVER) & ((apart_x < _ASKEW) | (dy > dx)),
        (covered >= _WITHIN) & (smaller | smaller.T),
        covered > 0,
    ]
    predicate = np.select(cases, [offset[..., 0] < 0, 2 + (offset[..., 1] < 0), 4, 5], 6)
    closeness = 1 - gap(a, b) / np.maximum(size(a), size(b))
    clarity = np.select(cases, [dx / (dx + dy + TINY), apart_y, covered, covered], closeness)
    once = np.where(predicate == SPATIAL.index("within"), smaller, ~np.tri(len(boxes), dtype=bool))
    score = (once & (clarity >= 0)) * (1 + clarity.clip(0, 1)) / 2
    scores = np.zeros((*predicate.shape, len(SPATIAL)), np.float32)
    np.put_along_axis(scores, predicate[..., None], score[..., None], -1)
    return scores
