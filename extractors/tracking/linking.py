"""From a video's boxes to its slots and identities."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .assignment import Assignment
from .credibility import credible_ids, usable_boxes
from .crowds import without_outshone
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
    keep_score = min(keep_score, start_score)
    usable = usable_boxes(seen, keep_score)
    rule = kind(seen, usable, iou_weight)
    ids = follow(rule, usable, assignment, max_gap)
    if method != "vgt":
        ids = without_outshone(seen, ids, start_score)
    ids = credible_ids(seen, ids, start_score, keep_score)
    return {
        "slots": align(rule, clip_length, assignment, None if method == "vgt" else ids),
        "ids": ids,
        "labels": track_labels(ids, seen.labels, seen.scores),
    }
