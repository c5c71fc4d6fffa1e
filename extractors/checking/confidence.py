"""The chance that a track is what its label says, from the detector's scores and the checker's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import coverage
from ..objects.labels import coco_name
from ..objects.scores import chance_of, log_odds
from ..tracking.sightings import Sightings
from .imagenet import table

UNCHECKED = -1.0


class Verdicts(NamedTuple):
    """(T, N) arrays or tensors: what the checker made of each box, from a crop of that thing."""

    scores: Any  # for the box's own label, or `UNCHECKED`
    best_labels: Any  # the label that the crop bears out best
    best_scores: Any


class Weights(NamedTuple):
    """Of a logistic model, for one kind of label."""

    base: float  # log-odds of a track of three boxes, the best 0.98, that the checker gives 0.1
    detector: float  # for the log-odds of its best box
    checker: float  # for the log of the checker's score...
    floor: float  # ...plus this
    length: float  # for the log of its number of boxes
    usual: float  # stands in for the checker's score where there is none
    delay: float  # turns that such a label waits for its first crop


# Rounded from a fit to model-labelled tracks of even-numbered MSR-VTT clips; see docs/tracks.md.
PERSON = Weights(2.4, 1.2, 0.7, 0.015, 0.9, 0.1, 2)
PLAIN = Weights(-0.1, 0.6, 0.9, 0.005, 0, 0.03, 0)  # a classifier sees it if it is there
OVERLOOKED = Weights(1.5, 0.6, 0.25, 0.02, 0.3, 0.05, 3)  # often behind or in something bolder
SUGGESTED = Weights(0.1, 0.8, 0.6, 0.02, 0, 0, 0)  # ImageNet knows only what it is seen with
UNKNOWN = Weights(1.0, 0.6, 0, 1, 0, 0, 0)  # no label of COCO's, and not checked

_OVERLOOKED = {
    *("chair", "couch", "bench", "bed", "dining table", "potted plant", "car"),
    *("backpack", "handbag", "tie", "bottle", "bowl", "knife"),
}
_KIN = (  # what a detector takes one for another
    {"person", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "teddy bear"},
    {"bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat"},
    {"tv", "laptop", "cell phone"},
)
_TYPICAL, _SUREST = 0.982, 0.9995  # scores of a best box
_PHOTOGRAPH = 2.0  # log-odds: detectors learn from photographs, and err far less on one
_COMPANY = 0.3  # of the checker's best score for a label, which all its tracks get at least
_CONVINCED = 0.7  # the checker's score at which its own label may replace the detector's
_SECOND_GUESS = 0.95  # what the detector's score counts as for that label


def weights_of(label: str, checked: bool = True) -> Weights:
    name = coco_name(label)
    if name == "person" or name in _OVERLOOKED:
        return PERSON if name == "person" else OVERLOOKED
    if name in table()["suggests"]:
        return SUGGESTED
    return PLAIN if checked or name in table()["is"] else UNKNOWN


def judge(
    seen: Sightings, ids: NDArray, labels: NDArray, names: Sequence[str], verdicts: Verdicts | None
) -> tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.bool_]]:
    """Each track's label, the chance that it is right, and whether that is more than a guess.

    `ids` is (T, N) and `labels` go by id. A track with a box of score 1 is certain.
    """
    tracks = _boxes_of_tracks(seen, ids, labels)
    said = verdicts.scores if verdicts else np.full(ids.shape, UNCHECKED)
    own = np.where(seen.labels == np.r_[labels, -1][ids], ids, -1)
    scores = mean_scores(said, own, len(labels))
    # One of a flock that got no crop, or a poor one, is probably what the others are.
    for label in np.unique(labels[scores >= 0]):
        flock = scores[labels == label]
        flock[flock < 0] = np.median(flock[flock >= 0])
        is_person = weights_of(names[label]) is PERSON  # they are everywhere, so it says nothing
        scores[labels == label] = flock if is_person else flock.clip(_COMPANY * flock.max())
    bonus = _PHOTOGRAPH * (seen.numbers.max() == 0)
    final, chances = labels.astype(np.int32), np.ones(len(labels), np.float32)
    known = np.ones(len(labels), bool)
    for i, boxes in enumerate(tracks):
        best, length = float(seen.scores[boxes].max()), len(boxes[0])
        weights = weights_of(names[labels[i]], scores[i] >= 0)
        known[i] = weights is not UNKNOWN
        if best >= 1:
            continue
        odds = _odds(weights, best, scores[i], length)
        if verdicts and (other := _other_label(seen, boxes, names, verdicts)):
            others = _odds(PLAIN, min(best, _SECOND_GUESS), other[1], length)
            if others > odds:
                final[i], odds = other[0], others
        chances[i] = chance_of(odds + bonus)
    return final, chances, known


def _boxes_of_tracks(seen: Sightings, ids: NDArray, labels: NDArray) -> list[tuple[NDArray, ...]]:
    """The frames and slots of each track's boxes that have its label, without repeats."""
    step, slot = np.nonzero(ids[seen.distinct] >= 0)
    t = seen.distinct[step]
    own = np.flatnonzero(seen.labels[t, slot] == labels[ids[t, slot]])
    own = own[np.argsort(ids[t, slot][own], kind="stable")]
    starts = np.searchsorted(ids[t, slot][own], np.arange(len(labels)))
    return [(t[rows], slot[rows]) for rows in np.split(own, starts)[1:]]


def mean_scores(scores: NDArray, ids: NDArray, count: int) -> NDArray:
    """(count,): the mean of the checker's (T, N) scores for each id, or `UNCHECKED`."""
    both = (ids >= 0) & (scores >= 0)
    boxes = np.bincount(ids[both], minlength=count)
    return np.where(boxes, np.bincount(ids[both], scores[both], count) / boxes.clip(1), UNCHECKED)


def _odds(weights: Weights, best: float, checked: float, length: int) -> float:
    checked = weights.usual if checked < 0 else checked
    return float(
        weights.base
        + weights.detector * (log_odds(min(best, _SUREST)) - log_odds(_TYPICAL))
        + weights.checker * np.log((checked + weights.floor) / 0.1)
        + weights.length * np.log(min(length, 20) / 3)
    )


def _other_label(
    seen: Sightings, boxes: tuple[NDArray, ...], names: Sequence[str], verdicts: Verdicts
) -> tuple[int, float] | None:
    """A kindred label that the checker is convinced of, and its score.

    A crop may also show a neighbour, such as a rider's horse. So no box that touches this one may
    have that label.
    """
    surest = np.argmax(np.where(verdicts.scores[boxes] >= 0, seen.scores[boxes], -1))
    t, slot = boxes[0][surest], boxes[1][surest]
    label, score = int(verdicts.best_labels[t, slot]), float(verdicts.best_scores[t, slot])
    pair = {coco_name(names[label]), coco_name(names[seen.labels[t, slot]])}
    if score < _CONVINCED or len(pair) == 1 or not any(pair <= kin for kin in _KIN):
        return None
    rivals = seen.boxes[t, seen.valid[t] & (seen.labels[t] == label) & (seen.scores[t] >= 0.8)]
    is_explained = (coverage(seen.boxes[t, slot], rivals) > 0).any()
    return None if is_explained or weights_of(names[label]) is PERSON else (label, score)
