"""How tracked objects move relative to each other, with the camera's movement taken out."""

import numpy as np
from numpy.typing import NDArray

from ..boxes import TINY, centre, gap, size

MOTION = ("approaches", "moves away from", "moves with")

_WINDOW = 0.4  # seconds each way: long enough for movement to outgrow the jitter of boxes
_LEAST_SHIFT = 0.15  # of the object's size
_LEAST_SPEED = 0.25  # sizes a second
_HEADING = 0.7  # cosine between a path and the line to the other object
_NEAR = 2.0  # sizes of the larger object; farther things have little to do with each other


def velocities(boxes: NDArray, ids: NDArray, times: NDArray) -> NDArray:
    """(T, N, 2) pixels a second of each stabilised (T, N, 4) box; 0 if still, NaN if unknown."""
    result = np.full((*ids.shape, 2), np.nan)
    frame, slot = np.nonzero(ids >= 0)
    order = np.argsort(ids[frame, slot], kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(ids[frame, slot][order])) + 1):
        at = frame[rows], slot[rows]
        result[at] = _track_velocities(boxes[at], times[at[0]])
    return result


def _track_velocities(boxes: NDArray, times: NDArray) -> NDArray:
    first = np.maximum(np.searchsorted(times, times - _WINDOW, "right") - 1, 0)
    last = np.minimum(np.searchsorted(times, times + _WINDOW), len(times) - 1)
    seconds = (times[last] - times[first])[:, None]
    edges = boxes[last] - boxes[first]
    # Only what opposite edges agree on is movement. One edge alone moves when an arm is raised, or
    # when the object is partly hidden or cut off by the frame.
    shift = np.median([edges[:, :2], edges[:, 2:], np.zeros_like(edges[:, :2])], axis=0)
    least = size(boxes)[:, None] * np.maximum(_LEAST_SHIFT, _LEAST_SPEED * seconds)
    moving = np.linalg.norm(shift, axis=-1, keepdims=True) >= least
    return moving * shift / np.where(seconds > 0, seconds, np.nan)


def motion_scores(boxes: NDArray, velocity: NDArray) -> NDArray[np.float32]:
    """(n, n, len(MOTION)) for one frame's stabilised (n, 4) boxes and (n, 2) velocities.

    The subject is the one that moves: a parked car never approaches a walker. Scores are cosines
    or ratios of speeds from 0.5 to 1, and 0 where the predicate is untrue.
    """
    a, b = boxes[:, None], boxes[None]
    own, other = velocity[:, None], velocity[None]
    speed, relative = np.linalg.norm(own, axis=-1), np.linalg.norm(own - other, axis=-1)
    line = centre(b) - centre(a)
    line = line / np.maximum(np.linalg.norm(line, axis=-1, keepdims=True), TINY)
    heading = (own * line).sum(-1) / np.maximum(speed, TINY)
    closing = ((own - other) * line).sum(-1)
    alike = 1 - relative / np.maximum(np.maximum(speed, speed.T), TINY)
    distance = gap(a, b) / np.maximum(size(a), size(b))

    together = (speed > 0) & (alike >= 0.5)
    apart = ~together & (distance > 0) & (distance <= _NEAR)
    cases = [
        (apart & (heading >= _HEADING) & (closing > 0), heading),
        (apart & (heading <= -_HEADING) & (closing < 0), -heading),
        (together & (distance <= _NEAR / 2) & ~np.tri(len(boxes), dtype=bool), alike),
    ]
    scores = np.stack([np.where(true, score, 0) for true, score in cases], -1)
    return np.minimum(scores, 1).astype(np.float32)
