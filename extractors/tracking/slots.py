"""Lining up the slots of a clip's frames with those of its first frame, the anchor."""

import numpy as np
from numpy.typing import NDArray

from .assignment import Assignment, match
from .rules import Rule

_DECISIVE = 1e3  # more than any score


def align(
    rule: Rule, clip_length: int, assignment: Assignment, ids: NDArray | None = None
) -> NDArray[np.int32]:
    """(T, N): each row is a permutation, and `boxes[t, slots[t]]` lines frame t up with its anchor.

    Each row of the clip takes the box that best continues its latest one. With (T, N) `ids`, an
    identity keeps its row, even through frames where it is missing. The last clip may be short.
    """
    valid = rule.seen.valid
    frames, count = valid.shape
    every = np.arange(count)
    ids = np.full(valid.shape, -1) if ids is None else ids
    slots = np.tile(every.astype(np.int32), (frames, 1))
    for anchor in range(0, frames, clip_length):
        latest, taken, owner = rule.start(anchor, every), valid[anchor].copy(), ids[anchor].copy()
        for t in range(anchor + 1, min(anchor + clip_length, frames)):
            found = rule.start(t, every)
            scores = np.where(taken[:, None] & valid[t], rule.score(latest, found), -_DECISIVE)
            known = (owner[:, None] >= 0) & valid[t]
            # A newcomer would rather have an empty row than that of somebody who is hidden.
            newcomer = known & (ids[t] >= 0)
            scores[newcomer] -= 2 * _DECISIVE
            scores[known & (owner[:, None] == ids[t])] = count * 4 * _DECISIVE
            rows, columns = match(scores, assignment)
            slots[t, rows] = columns

            filled = valid[t, slots[t]]
            latest[filled] = found[slots[t, filled]]
            taken |= filled
            owner = np.where(owner < 0, ids[t, slots[t]], owner)
    return slots
