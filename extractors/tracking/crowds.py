"""Tracks that a crowd outshines: reflections, dummies, and specks in the distance."""

import numpy as np
from numpy.typing import NDArray

from ..objects.scores import log_odds
from .sightings import Sightings

_CROWD = 3  # boxes of one label in one frame
_BEHIND = 0.5  # log-odds by which a track's best box may fall short of the crowd's weakest
_BRIEF = 3.0  # and so many more in a shot of one frame, where it had no second chance
_ENOUGH = 3.2  # log-odds above `start_score` that do in any crowd: 0.99, by default


def without_outshone(seen: Sightings, ids: NDArray, start_score: float) -> NDArray:
    """(T, N) `ids`, with -1 for tracks that always score far less than a crowd of their kind.

    A detector that is sure of several people in a frame is sure of any plain one there at some
    time. On its own, the same score may be the best that a hard picture allows.
    """
    t, slot = np.nonzero(ids >= 0)
    names, own = ids[t, slot], log_odds(seen.scores[t, slot])
    kinds = np.unique([t, seen.labels[t, slot]], axis=1, return_inverse=True)[1].ravel()
    sizes = np.bincount(kinds)
    weakest = (np.cumsum(sizes) - sizes + np.minimum(sizes, _CROWD) - 1)[kinds]
    crowd = own[np.lexsort((-own, kinds))][weakest]
    frames = np.bincount(seen.shots[seen.distinct])[seen.shots[t]]
    bar = np.minimum(crowd - _BEHIND - _BRIEF / frames, log_odds(start_score) + _ENOUGH)
    standing = names[(own >= bar) | (sizes[kinds] < _CROWD)]
    return np.where(np.isin(ids, standing), ids, -1)
