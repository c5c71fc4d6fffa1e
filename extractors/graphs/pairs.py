"""What the predicate model sees of a pair of boxes. Nothing depends on the image's size."""

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import centre, coverage, gap, iou, sides, size

LABEL_BLOCKS = 4  # the subject, what it touches, the object, and what that touches
_CONTEXT = 3  # touched things that count
_BLOCK = np.repeat(np.arange(LABEL_BLOCKS, dtype=np.int32), [1, _CONTEXT] * 2)  # of each term
_CLUTTER = 0.2  # the chance that training makes one up where there is none
# An input's size sets how fast its weights learn. A label is seen seldom and tells much; what is
# touched tells little, and would let the model learn images by heart.
_LABEL_GAIN, _CONTEXT_GAIN = 4, 0.3


def pair_features(boxes: NDArray, labels: NDArray) -> NDArray[np.float32]:
    """(n, n, F) for the (n, 4) xyxy boxes and (n,) integer labels of one image: subject, object."""
    a, b = boxes[:, None], boxes[None]
    own, other = np.broadcast_arrays(sides(a), sides(b))
    offset = centre(b) - centre(a)
    edges = (b - a) / np.tile(own, 2)
    covered, overlap = coverage(a, b), iou(a, b)
    distance = gap(a, b) / size(a)
    spread = np.linalg.norm(offset, axis=-1) / size(a)
    # Left and right mean little to most predicates, so the unsigned forms are given too.
    near, far = np.moveaxis(np.sort(np.stack([edges[..., 0], -edges[..., 2]], -1)), -1, 0)
    ratios = np.stack([own[..., 0] / own[..., 1], other[..., 0] / other[..., 1]], -1)
    fit = covered + overlap - np.arcsinh(distance) - np.arcsinh(spread) / 2
    columns = [
        np.arcsinh(2 * np.concatenate([offset / own, offset / other, edges], -1)),
        np.arcsinh(2 * np.stack([abs(offset[..., 0]) / own[..., 0], near, far], -1)),
        np.arcsinh(2 * (b[..., 1::2] - a[..., 3::-2]) / own[..., 1:]),
        np.log(np.concatenate([other / own, ratios], -1)),
        np.stack([covered, covered.T, overlap, np.arcsinh(8 * distance), np.arcsinh(spread)], -1),
        np.stack([_outdone(fit, labels), _outdone(fit.T, labels).T], -1),
    ]
    return np.concatenate(columns, -1).clip(-6, 6).astype(np.float32)


def label_terms(boxes: NDArray, labels: NDArray, vocabulary: int) -> tuple[NDArray, NDArray]:
    """(n, n, k) columns among `LABEL_BLOCKS * vocabulary`, and their values. Label -1 is unknown.

    For the subject and for the object they give its label and those of what it touches most: a
    person with a bat does other things to a ball than a person without.
    """
    n = len(boxes)
    covered = coverage(boxes[:, None], boxes)
    touch = np.maximum(covered, covered.T) * (labels >= 0) * ~np.eye(n, dtype=bool)
    most = np.argsort(-touch, 1, kind="stable")[:, :_CONTEXT]
    names, weights = np.zeros((n, 1 + _CONTEXT), np.int32), np.zeros((n, 1 + _CONTEXT), np.float32)
    names[:, 0], names[:, 1 : 1 + n] = labels, labels[most].clip(min=0)
    weights[:, 0], weights[:, 1 : 1 + n] = _LABEL_GAIN, np.take_along_axis(touch, most, 1)
    weights[:, 1:] *= _CONTEXT_GAIN
    columns, values = (
        np.concatenate(np.broadcast_arrays(each[:, None], each), -1) for each in (names, weights)
    )
    return columns + _BLOCK * vocabulary, values


def add_clutter(
    columns: NDArray, values: NDArray, vocabulary: int, rng: np.random.Generator
) -> None:
    """Let the boxes in rows of `label_terms` touch things at random, as they do in real footage.

    Without it, one bystander would change what the model says of the pair.
    """
    row, term = np.nonzero((values == 0) & (rng.random(values.shape) < _CLUTTER))
    columns[row, term] = _BLOCK[term] * vocabulary + rng.integers(vocabulary, size=len(row))
    values[row, term] = _CONTEXT_GAIN * np.minimum(2 * rng.random(len(row)), 1)


def model_inputs(features: NDArray, columns: NDArray, values: NDArray, vocabulary: int) -> NDArray:
    """(pairs, F + LABEL_BLOCKS * vocabulary) from rows of `pair_features` and `label_terms`."""
    dense = np.zeros((len(features), LABEL_BLOCKS * vocabulary), np.float32)
    np.maximum.at(dense, (np.arange(len(dense))[:, None], columns), values)
    return np.concatenate([features, dense], 1)


def _outdone(fit: NDArray, labels: NDArray) -> NDArray:
    """(n, n): by how much the best row of the same label fits each column better.

    A racket is held by the nearest player, and a person sits on one chair of a row. It is 0 both
    for the best of many and for the only one, so a crowd never makes a relation likelier.
    """
    fit = np.where(np.eye(len(fit), dtype=bool), fit.min(initial=0), fit)
    best = np.empty_like(fit)
    for label in np.unique(labels):
        best[labels == label] = fit[labels == label].max(0)
    return np.arcsinh(4 * (best - fit))
