"""How tracked objects move relative to each other, with the camera's movement taken out."""

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import TINY, centre, gap, size

MOTION = ("approaches", "moves away from", "moves with")

_WINDOW = 0.4  # seconds each way: long enough for movement to outgrow the jitter of boxes
_LEAST_SHIFT, _LEAST_SPEED = 0.15, 0.25  # of the object's size; and the same in a second
_NOISE = 0.02  # of the frame's size
_PARALLAX = 0.25  # of a pan: how far off it may be for things nearer or farther than the scenery
_HEADING = 0.7  # cosine between a path and the line to the other object
_NEAR = 2.0  # sizes of the larger object; farther things have little to do with each other


def velocities(boxes: NDArray, ids: NDArray, times: NDArray, views: NDArray) -> NDArray:
    """(T, N, 2) pixels a second of each (T, N, 4) box; 0 if it is still, NaN if unknown.

    The boxes are stabilised, and so are the (T, 4) `views`: the borders of each frame.
    """
    result = np.full((*ids.shape, 2), np.nan)
    frame, slot = np.nonzero(ids >= 0)
    order = np.argsort(ids[frame, slot], kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(ids[frame, slot][order])) + 1):
        moments, once, spread = np.unique(times[frame[rows]], True, True)
        if len(moments) >= 3:  # two boxes cannot tell movement from a wrong link
            t, s = frame[rows], slot[rows]
            result[t, s] = _track_velocities(boxes[t, s][once], moments, views[t[once]])[spread]
    return result


def _track_velocities(boxes: NDArray, times: NDArray, views: NDArray) -> NDArray:
    first = np.searchsorted(times, times - _WINDOW, "right").clip(1, len(times) - 2) - 1
    last = np.searchsorted(times, times + _WINDOW).clip(first + 2, len(times) - 1)
    middle = (first + last) // 2
    seconds = times[last] - times[first]
    # Only what opposite edges agree on is movement. One edge alone moves when an arm is raised, or
    # when the object is partly hidden or cut off by the frame.
    before, after = (
        np.median([edges[:, :2], edges[:, 2:], np.zeros_like(edges[:, :2])], axis=0)
        for edges in (boxes[middle] - boxes[first], boxes[last] - boxes[middle])
    )
    shift = before + after
    distance = np.linalg.norm(shift, axis=-1)
    # A box that jumps once and then stays has been found afresh; what moves does so in both halves.
    steady = np.minimum((before * shift).sum(-1), (after * shift).sum(-1)) > 0.1 * distance**2

    pan = np.linalg.norm(centre(views[last]) - centre(views[first]), axis=-1)
    # A zoom may really be a camera that walks, past which far things do not shift at all.
    zoom = abs(size(views[last]) - size(views[first])) / 2
    least = size(boxes) * np.maximum(_LEAST_SHIFT, _LEAST_SPEED * seconds)
    least = np.maximum(least, _NOISE * size(views) + _PARALLAX * pan + zoom)
    return shift * ((steady & (distance >= least)) / seconds)[:, None]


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
        (apart & (heading >= _HEADING) & (closing > speed / 3), heading),
        (apart & (heading <= -_HEADING) & (closing < -speed / 3), -heading),
        (together & (distance <= _NEAR / 2) & ~np.tri(len(boxes), dtype=bool), alike),
    ]
    scores = np.stack([np.where(true, score, 0) for true, score in cases], -1)
    return np.minimum(scores, 1).astype(np.float32)
