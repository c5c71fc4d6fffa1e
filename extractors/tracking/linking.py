"""From a video's boxes to its slots and identities."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .assignment import Assignment
from .identities import follow, track_labels
from .rules import AdaptiveRule, Rule
from .sightings import Sightings
from .slots import align

Method = Literal["adaptive", "vgt"]


def link(
    seen: Sightings,
    numbers: NDArray,
    *,
    method: Method,
    assignment: Assignment | None,
    clip_length: int,
    iou_weight: float,
    start_score: float,
    keep_score: float,
    max_gap: float,
) -> dict[str, NDArray[np.int32]]:
    """(T, N) "slots" and "ids", and each identity's entry in "labels".

    `numbers` are the (T,) source frame numbers, in order; they repeat in a short video.
    """
    kind = Rule if method == "vgt" else AdaptiveRule
    assignment = assignment or ("greedy" if method == "vgt" else "optimal")
    # A repeated frame is no new evidence, and no time passes in it.
    distinct = np.r_[True, np.diff(numbers) != 0]
    usable = seen.valid & (seen.scores >= min(keep_score, start_score)) & distinct[:, None]
    confident = usable & (seen.scores >= start_score)
    rule = kind(seen, confident, iou_weight)
    ids = follow(rule, np.flatnonzero(distinct), usable, confident, assignment, max_gap)
    ids = ids[np.flatnonzero(distinct)[distinct.cumsum() - 1]]
    return {
        "slots": align(rule, clip_length, assignment, None if method == "vgt" else ids),
        "ids": ids,
        "labels": track_labels(ids, seen.labels, seen.scores),
    }
