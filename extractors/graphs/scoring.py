"""How well a predicate model agrees with labelled images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .model import PredicateModel
from .relations import Scene


class Quality(NamedTuple):
    """Shares from 0 to 1."""

    top_of_pairs: float  # related pairs whose best predicate is one of theirs
    top_of_relations: float  # relations that are their pair's best predicate
    mean_ap: float  # over predicates, ranking all pairs
    recall: float  # relations at or above the threshold
    false_alarms: float  # unrelated pairs with any predicate at or above it
    calibration_error: float  # mean distance of scores from 0.1 up from how often they come true


def score_pairs(model: PredicateModel, scenes: Sequence[Scene]) -> tuple[NDArray, NDArray]:
    """(pairs, predicates) scores and true counts, for all ordered pairs with a possible subject.

    A related pair is always included. The last column stands for predicates that the model lacks.
    """
    column = {name: number for number, name in enumerate(model.predicates)}
    scores, truths = [], []
    for scene in scenes:
        found = np.pad(model.scores(scene.boxes, scene.labels), [(0, 0), (0, 0), (0, 1)])
        truth = np.zeros(found.shape, np.int16)
        for subject, name, target in scene.relations:
            truth[subject, target, column.get(name, -1)] += 1
        acts = np.isin(scene.labels, model.subjects)
        asked = (acts[:, None] & ~np.eye(len(acts), dtype=bool)) | truth.any(-1)
        scores.append(found[asked])
        truths.append(truth[asked])
    return np.concatenate(scores), np.concatenate(truths)


def best_threshold(scores: NDArray, truth: NDArray) -> float:
    """The highest multiple of 0.05 whose F1 over relations is within 2% of the best.

    Real footage has more bystanders than a relations file, so near ties go to the stricter.
    """
    steps = np.arange(1, 20) / 20
    true = scores[truth > 0]
    f1 = [(true >= step).sum() / ((scores >= step).sum() + len(true)) for step in steps]
    return float(steps[np.array(f1) >= 0.98 * max(f1)][-1])


def quality(scores: NDArray, truth: NDArray, threshold: float) -> Quality:
    true, said = truth > 0, scores >= threshold
    related = true.any(1)
    top = truth[np.arange(len(truth)), scores.argmax(1)] * scores.any(1)
    precisions = [_average_precision(scores[:, p], true[:, p]) for p in np.flatnonzero(true.any(0))]
    # Nearly all scores are close to 0 and right; counting them would flatter any model.
    notable = scores >= 0.1
    excess = np.bincount((scores[notable] * 10).astype(int), scores[notable] - true[notable])
    return Quality(
        top_of_pairs=float((top[related] > 0).mean()),
        top_of_relations=float(top.sum() / truth.sum()),
        mean_ap=float(np.mean(precisions)),
        recall=float(said[true].mean()),
        false_alarms=float(said[~related].any(1).sum() / max(int((~related).sum()), 1)),
        calibration_error=float(abs(excess).sum() / max(notable.sum(), 1)),
    )


def _average_precision(scores: NDArray, true: NDArray) -> float:
    """Tied scores count as one step, so the order of the pairs does not matter."""
    _, level, pairs = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(level, true)
    return float((hits * hits.cumsum() / pairs.cumsum()).sum() / hits.sum())
