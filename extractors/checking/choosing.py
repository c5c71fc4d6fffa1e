"""Which boxes are worth a crop."""

import numpy as np
from numpy.typing import NDArray

from ..objects.scores import SCALES
from ..tracking.credibility import usable_boxes
from ..tracking.identities import follow, track_labels
from ..tracking.rules import AdaptiveRule
from ..tracking.sightings import Sightings

_LEAST_BEST = 0.7  # a thing whose boxes all score less is unlikely to become a track
_GAP = 3.0  # seconds for which a thing may go unseen


def choose(seen: Sightings, delays: NDArray, budget: int) -> tuple[NDArray, NDArray]:
    """The (k, 2) frame and slot of each chosen thing's best box; (T, N) rows of that, or -1.

    Boxes are linked as for tracks. Labels take turns, so that one dog is not lost in a crowd, and
    each starts after its entry in `delays`: so many turns, or never if it is infinite.
    """
    usable = usable_boxes(seen, SCALES["softmax"][0])
    ids = follow(AdaptiveRule(seen, usable, 1.0), usable, "optimal", _GAP)
    things = []
    for thing, label in enumerate(track_labels(ids, seen.labels, seen.scores)):
        scores = seen.scores * ((ids == thing) & (seen.labels == label))
        if scores.max() >= _LEAST_BEST and np.isfinite(delays[label]):
            t, slot = np.unravel_index(scores.argmax(), scores.shape)
            things.append((-float(scores.sum()), int(label), (int(t), int(slot))))
    things.sort(key=lambda thing: thing[0])
    turns, taken = [], delays.astype(float)
    for _, label, _ in things:
        turns.append(taken[label])
        taken[label] += 1
    best = np.array([things[i][2] for i in np.argsort(turns, kind="stable")[:budget]], int)
    best, rows = best.reshape(-1, 2), np.full(ids.max() + 2, -1)
    rows[ids[best[:, 0], best[:, 1]]] = np.arange(len(best))
    return best, rows[ids]
