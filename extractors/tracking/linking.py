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
    *,
    method: Method,
    assignment: Assignment | None,
    clip_length: int,
    iou_weight: float,
    start_score: float,
    keep_score: float,
    max_gap: float,
) -> dict[str, NDArray[np.int32]]:
    """(T, N) "slots" and "ids", and each identity's entry in "labels"."""
    kind = Rule if method == "vgt" else AdaptiveRule
    assignment = assignment or ("greedy" if method == "vgt" else "optimal")
    # A repeated frame is no new evidence, and no time passes in it.
    distinct = np.diff(seen.steps, prepend=-1) > 0
    usable = seen.valid & (seen.scores >= min(keep_score, start_score)) & distinct[:, None]
    confident = usable & (seen.scores >= start_score)
    rule = kind(seen, confident, iou_weight)
    ids = follow(rule, usable, confident, assignment, max_gap)
    ids = ids[distinct][seen.steps]
    return {
        "slots": align(rule, clip_length, assignment, None if method == "vgt" else ids),
        "ids": ids,
        "labels": track_labels(ids, seen.labels, seen.scores),
    }
