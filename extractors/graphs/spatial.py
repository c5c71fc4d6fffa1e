"""Where one box lies from another, as the viewer sees it."""

import numpy as np
from numpy.typing import NDArray

from ..boxes import area, centre, gap, intersection, shared_extent, sides, size

SPATIAL = ("left of", "right of", "above", "below", "within", "overlaps")

_CLEAR = 0.5  # a direction needs half of the shorter side to stick out past the other box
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
    covered = intersection(a, b) / np.minimum(area(a), area(b))
    vertical = apart[..., 1] > apart[..., 0]
    along, across = apart.max(-1), apart.min(-1)
    direction = np.where(vertical, 2 + (offset[..., 1] < 0), offset[..., 0] < 0)
    directed = along >= _CLEAR
    within = (covered >= _WITHIN) & (
        2 * np.minimum(area(a), area(b)) < np.maximum(area(a), area(b))
    )

    predicate = np.where(directed, direction, np.where(within, 4, 5))
    clarity = np.where(directed, np.minimum(along - across, 1), covered)
    stated = np.where(predicate == 4, area(a) < area(b), ~np.tri(len(boxes), dtype=bool))
    scores = np.zeros((*predicate.shape, len(SPATIAL)), np.float32)
    np.put_along_axis(scores, predicate[..., None], (stated * (1 + clarity) / 2)[..., None], -1)
    return scores
