"""What the predicate model sees of a pair of boxes. Nothing depends on the image's size."""

import numpy as np
from numpy.typing import NDArray

from ..boxes import centre, coverage, gap, iou, sides, size

_CONTEXT = 3  # things that a subject touches
_CLUTTER = 0.3  # the chance that training makes one up where there is none
_LABEL_GAIN = 4  # a label's weights see few examples, so they must learn faster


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
    """(n, n, k) columns among 3 * `vocabulary`, and their values. A label of -1 is unknown.

    They name the subject, the object, and what else the subject touches most: a person with a bat
    does other things to a ball than a person without.
    """
    n = len(boxes)
    covered = coverage(boxes[:, None], boxes)
    touch = np.maximum(covered, covered.T) * (labels >= 0) * (labels[:, None] != labels)
    most = np.argsort(-touch, 1, kind="stable")[:, :_CONTEXT]
    columns, values = np.zeros((n, n, 2 + _CONTEXT), np.int32), np.zeros((n, n, 2 + _CONTEXT), "f")
    columns[..., 0], columns[..., 1] = labels[:, None], vocabulary + labels
    columns[..., 2 : 2 + n] = 2 * vocabulary + labels[most][:, None]
    values[..., :2] = _LABEL_GAIN
    values[..., 2 : 2 + n] = np.take_along_axis(touch, most, 1)[:, None]
    return columns, values


def add_clutter(
    columns: NDArray, values: NDArray, vocabulary: int, rng: np.random.Generator
) -> None:
    """Let subjects in rows of `label_terms` touch things at random, as they do in real footage.

    Without it, the model would take a rider with a handbag for no rider at all.
    """
    filled = (values == 0) & (rng.random(values.shape) < _CLUTTER)
    columns[filled] = 2 * vocabulary + rng.integers(vocabulary, size=filled.sum())
    values[filled] = np.minimum(2 * rng.random(filled.sum()), 1)


def model_inputs(features: NDArray, columns: NDArray, values: NDArray, vocabulary: int) -> NDArray:
    """(pairs, F + 3 * vocabulary) from rows of `pair_features` and `label_terms`."""
    dense = np.zeros((len(features), 3 * vocabulary), np.float32)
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
