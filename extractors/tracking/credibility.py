"""Which boxes and tracks to believe. A detector's score alone lets many phantoms through."""

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import area, coverage
from ..objects.scores import log_odds
from .sightings import Sightings

_SURE = 0.95  # a box with this score is never taken for an echo
_NESTED, _ALIKE = 0.85, 3  # an echo: this share of the smaller box is shared, and areas within 3x
_LOOK_AROUND = (-2, -1, 1, 2)  # frames in which a real object would be seen too...
_PERSISTENCE = 2.0  # ...unless they are about so many seconds away


def usable_boxes(seen: Sightings, least_score: float) -> NDArray[np.bool_]:
    """(T, N): boxes that score enough and do not echo a better box of the same label.

    An echo is the same person with and without an outstretched arm. It overlaps too little to be
    dropped as a duplicate, but as a track of its own it would steal the person's identity.
    """
    usable = seen.valid & (seen.scores >= least_score)
    for t in np.flatnonzero((usable & (seen.scores < _SURE)).any(1)):
        slots = np.flatnonzero(usable[t])
        boxes, scores, labels = seen.boxes[t, slots], seen.scores[t, slots], seen.labels[t, slots]
        covered, ratio = coverage(boxes[:, None], boxes), area(boxes)[:, None] / area(boxes)
        nested = (np.maximum(covered, covered.T) >= _NESTED) & (np.maximum(ratio, ratio.T) < _ALIKE)
        echo = nested & (labels[:, None] == labels) & (scores[:, None] < scores)
        usable[t, slots] = ~echo.any(1) | (scores >= _SURE)
    return usable


def credible_ids(
    seen: Sightings, ids: NDArray, start_score: float, keep_score: float
) -> NDArray[np.int32]:
    """(T, N) `ids` without the doubtful tracks, and numbered from 0 again.

    A track needs one box of `start_score`, and as much evidence in all: each box adds the log-odds
    by which it passes `keep_score`, and each nearby frame that lacks the object takes up to 1 away.
    A score of 1 is certainty.
    """
    frames = seen.distinct
    step, slot = np.nonzero(ids[frames] >= 0)
    t = frames[step]
    names, scores = ids[t, slot].astype(np.int64), seen.scores[t, slot]
    base, needed = log_odds([keep_score, start_score])
    evidence = log_odds(scores) - base
    for offset in _LOOK_AROUND:
        other = np.clip(step + offset, 0, len(frames) - 1)
        asked = (other == step + offset) & (seen.shots[frames[other]] == seen.shots[t])
        absent = ~np.isin(names * len(frames) + other, names * len(frames) + step)
        apart = abs(seen.times[frames[other]] - seen.times[t])
        evidence -= asked * absent * np.exp(-apart / _PERSISTENCE)
    enough = np.bincount(names, evidence) >= needed - base - 1e-6
    standing = np.unique(names[(enough[names] & (scores >= start_score)) | (scores >= 1)])
    return only_tracks(ids, standing)


def only_tracks(ids: NDArray, kept: NDArray) -> NDArray[np.int32]:
    """`ids` with -1 for all but the ascending `kept`, which are numbered from 0 again."""
    return np.where(np.isin(ids, kept), np.searchsorted(kept, ids), -1).astype(np.int32)
