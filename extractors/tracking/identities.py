"""Identities through a whole video."""

import numpy as np
from numpy.typing import NDArray

from .assignment import Assignment, match
from .rules import Rule

_MISSES = 2  # sampled frames that a track may miss, however far apart they are


def follow(rule: Rule, usable: NDArray, assignment: Assignment, max_gap: float) -> NDArray:
    """(T, N) ids of the `usable` boxes, counting from 0 in order of appearance; -1 for the rest.

    A track ends at a cut, or once it has gone unseen for `max_gap` seconds.
    """
    seen = rule.seen
    ids = np.full(usable.shape, -1, np.int32)
    live, names, issued = rule.start(0, np.empty(0, int)), np.empty(0, int), 0
    for t in seen.distinct[usable[seen.distinct].any(1)]:
        recent = (seen.times[t] - live.time <= max_gap) | (seen.steps[t] - live.step <= 1 + _MISSES)
        alive = recent & (live.shot == seen.shots[t])
        live, names = live[alive], names[alive]

        slots = np.flatnonzero(usable[t])
        found = rule.start(t, slots)
        rows, columns = match(rule.score(live, found), assignment, rule.least)
        live[rows] = rule.extend(live[rows], found[columns])
        ids[t, slots[columns]] = names[rows]

        fresh = ids[t, slots] < 0
        ids[t, slots[fresh]] = issued + np.arange(fresh.sum())
        live, names = live + found[fresh], np.r_[names, ids[t, slots[fresh]]]
        issued += fresh.sum()
    return ids[seen.distinct[seen.steps]]


def track_labels(ids: NDArray, labels: NDArray, scores: NDArray) -> NDArray[np.int32]:
    """(number of ids,): the label that each identity's boxes gave the most score to."""
    tracked = ids >= 0
    if not tracked.any():
        return np.empty(0, np.int32)
    pairs, which = np.unique(np.stack([ids[tracked], labels[tracked]]), axis=1, return_inverse=True)
    pairs = pairs[:, np.lexsort((-np.bincount(which.ravel(), scores[tracked]), pairs[0]))]
    return pairs[1, np.unique(pairs[0], return_index=True)[1]].astype(np.int32)
