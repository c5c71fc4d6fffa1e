"""What a video says about a relation, beyond the two boxes that the predicate model sees.

That model learns from photographs of people doing something, and only from the things that they do
it to. In footage most cups just stand there, and most chairs are behind somebody.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import centre, coverage, gap, shared_extent, sides, size

_UNLIKELY, _DOUBTFUL, _UNSURE = 0.1, 0.4, 0.65  # what is left of a score
_TOUCH = 0.02  # of the subject's size: boxes that are farther apart do not touch
_MOVED = 0.7  # of a thing's size
_PARALLAX = 0.25  # of a pan
_SHOE = 0.25  # of a person's length: a shorter skateboard may be their shoe
_HAND = 0.03  # a person whom the checker gives less shows no face or clothes

_AT_THE_MOUTH = {"drink", "eat", "talk on phone"}
_WITH_THE_HEAD = {*_AT_THE_MOUTH, "eat with", "look", "read"}
_LIFTING = {"hold", "carry", "drink", "eat", "eat with"}
_RESTING = {"sit", "lay"}
_TOUCHING = {*_LIFTING, *_RESTING, "ride", "cut with", "hit with", "talk on phone"}
_INSTANTS = {"hit", "hit with", "kick", "throw", "catch", "jump"}  # photographers wait for these

_WORN = {"tie"}
_SEATS = {"chair", "couch", "bench", "bed", "toilet"}
_CABINS = {"car", "bus", "truck", "train", "airplane"}
_CYCLES = {"bicycle", "motorcycle"}
_SCREENS = {"tv", "laptop"}
_LYING_ABOUT = {
    *("bottle", "cup", "wine glass", "bowl", "vase", "potted plant", "book", "clock", "spoon"),
    *("backpack", "handbag", "suitcase", "banana", "apple", "orange", "broccoli", "carrot"),
    *("sandwich", "hot dog", "pizza", "donut", "cake"),
}


@dataclass(frozen=True)
class Things:
    """What is known of n tracks."""

    names: NDArray[np.str_]  # as COCO spells them
    chances: NDArray  # that each is what it is called
    moves: NDArray[np.bool_]  # whether it ever leaves its place; true where none could tell
    checked: NDArray  # the checker's score for its label; negative if there is none

    def __getitem__(self, rows: NDArray) -> "Things":
        return Things(*(array[rows] for array in vars(self).values()))


def leave_their_places(boxes: NDArray, ids: NDArray, views: NDArray, count: int) -> NDArray:
    """(count,) for each id among the stabilised (T, N, 4) boxes and (T, 4) frames' borders."""
    t, slot = np.nonzero(ids >= 0)
    own, boxes = ids[t, slot], boxes[t, slot]

    def ranges(values: NDArray) -> NDArray:
        low, high = (np.full((count, values.shape[1]), start) for start in (np.inf, -np.inf))
        np.minimum.at(low, own, values)
        np.maximum.at(high, own, values)
        return high - low

    # Both of two opposite edges must move: one alone does when the thing is partly hidden.
    shift = ranges(boxes).reshape(-1, 2, 2).min(1).max(1)
    sizes = np.bincount(own, size(boxes), count) / np.bincount(own, minlength=count)
    return shift > _MOVED * sizes + _PARALLAX * ranges(views[t]).max(1)


def weights(boxes: NDArray, things: Things, predicates: Sequence[str]) -> NDArray[np.float32]:
    """(n, n, predicates) from 0 to 1, for the model's scores of one frame's (n, 4) xyxy boxes."""
    a, b = boxes[:, None], boxes[None]

    def among(names: set[str]) -> NDArray:
        return np.array([name in names for name in things.names], bool)

    is_hand = (things.checked >= 0) & (things.checked < _HAND)
    doubts = (  # predicates; where they are in doubt, by subject and object; the weight there
        (_TOUCHING, gap(a, b) > _TOUCH * size(a), _UNLIKELY),
        (_LIFTING, among(_WORN), _UNLIKELY),
        (_LIFTING, among(_LYING_ABOUT) & ~things.moves, _DOUBTFUL),
        (_RESTING, among(_SEATS) & ~_is_seated(a, b), _UNLIKELY),
        (_AT_THE_MOUTH, (shared_extent(_heads(a), b) <= 0).any(-1), _DOUBTFUL),
        (_WITH_THE_HEAD, is_hand[:, None], _DOUBTFUL),
        ({"look", "work on computer"}, among(_SCREENS) & (coverage(b, a) > 0.8), _UNLIKELY),
        ({"ride"}, among(_CABINS) & (coverage(b, a) < 0.8), _UNLIKELY),
        ({"ride"}, among(_CABINS) & ~things.moves, _DOUBTFUL),
        ({"ride", "sit"}, among(_CYCLES) & (a[..., 3] < centre(b)[..., 1]), _DOUBTFUL),
        ({"sit"}, among(_CYCLES), _UNSURE),  # no box tells whether they stand on the pedals
        ({"skateboard"}, sides(b).max(-1) < _SHOE * sides(a).max(-1), _DOUBTFUL),
        ({*_INSTANTS, "look"}, np.True_, _UNSURE),
    )
    found = np.repeat(np.outer(things.chances, things.chances)[..., None], len(predicates), -1)
    for names, where, weight in doubts:
        named = np.array([name in names for name in predicates], bool)
        found *= np.where(np.expand_dims(where, -1) & named, weight, 1)
    return found.astype(np.float32)


def _is_seated(person: NDArray, seat: NDArray) -> NDArray:
    """Whether the seat is under the person's middle, or its back rises behind their shoulders."""
    x, y = np.moveaxis(centre(person), -1, 0)
    is_under = (seat[..., 0] < x) & (x < seat[..., 2])
    shared = shared_extent(person, seat)[..., 0] / sides(seat)[..., 0]
    return is_under | ((seat[..., 1] < y) & (shared > 0.3))


def _heads(people: NDArray) -> NDArray:
    """Where each head may be, whether the box holds a whole body or a bust."""
    (width, height), heads = np.moveaxis(sides(people), -1, 0), people.copy()
    heads[..., 0] += 0.15 * width
    heads[..., 2] -= 0.15 * width
    heads[..., 3] = heads[..., 1] + np.minimum(0.5 * height, 0.5 * width)
    return heads
