"""Relations over time: the edges of single frames, joined along tracks."""

import numpy as np
from numpy.typing import NDArray

_LAPSE = 0.5  # seconds for which a relation may go unseen without ending


def spans(
    edges: NDArray, scores: NDArray, ids: NDArray, times: NDArray
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """(R, 5) subject id, predicate, object id, first t, last t, by start; and (R,) mean scores.

    `edges` is (E, 4) t, subject slot, predicate, object slot. Every edge falls in one span. A span
    carries on over one sampled frame without its edge, or over more if they take under `_LAPSE`.
    """
    if not len(edges):
        return np.empty((0, 5), np.int32), np.empty(0, np.float32)
    t, subject, predicate, target = edges.T
    triples = np.stack([ids[t, subject], predicate, ids[t, target]], 1)
    step = np.unique(times, return_inverse=True)[1]  # frames may repeat, or come out of order
    order = np.lexsort((step[t], *triples.T))
    t, triples = t[order], triples[order]
    lapsed = (np.diff(step[t]) > 2) & (np.diff(times[t]) > _LAPSE)
    first = np.flatnonzero(np.r_[True, np.diff(triples, axis=0).any(1) | lapsed])
    start, stop = np.minimum.reduceat(t, first), np.maximum.reduceat(t, first)
    rows = np.column_stack([triples[first], start, stop])
    means = np.add.reduceat(scores[order], first) / np.diff(first, append=len(t))
    by_start = np.argsort(start, kind="stable")
    return rows[by_start].astype(np.int32), means[by_start].astype(np.float32)
