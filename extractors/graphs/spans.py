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
    order = np.lexsort((t, *triples.T))
    t, triples = t[order], triples[order]
    lapsed = (np.diff(t) > 2) & (np.diff(times[t]) > _LAPSE)
    first = np.flatnonzero(np.r_[True, np.diff(triples, axis=0).any(1) | lapsed])
    end = np.r_[first[1:], len(t)]
    rows = np.column_stack([triples[first], t[first], t[end - 1]])
    means = np.add.reduceat(scores[order], first) / (end - first)
    by_start = np.argsort(t[first], kind="stable")
    return rows[by_start].astype(np.int32), means[by_start].astype(np.float32)
