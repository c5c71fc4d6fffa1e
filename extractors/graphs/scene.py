"""The scene graph of one frame, and the graphs of a tracked video."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..objects.boxes import stabilise
from ..objects.labels import coco_name
from .evidence import Things, leave_their_places, weights
from .model import VCOCO, PredicateModel, load_model
from .motion import MOTION, motion_scores, velocities
from .spatial import SPATIAL, neighbours, spatial_scores

NEIGHBOURS = 2
_STEADYING = 1.0  # seconds within which the next sampled frame shows the same relations


class Judged(NamedTuple):
    """The learned scores of one frame's n tracked boxes."""

    slots: NDArray
    ids: NDArray
    scores: NDArray  # (n, n, predicates)


class GraphBuilder:
    """Joins spatial, motion and learned predicates under one vocabulary, `predicates`."""

    def __init__(self, model: PredicateModel, threshold: float | None, neighbours: int) -> None:
        self.model = model
        self.threshold = model.threshold if threshold is None else threshold
        self.neighbours = neighbours
        self.predicates = list(dict.fromkeys([*SPATIAL, *MOTION, *model.predicates]))
        self._learned = [self.predicates.index(name) for name in model.predicates]

    def frame(
        self, boxes: NDArray, learned: NDArray, velocity: NDArray | None = None
    ) -> tuple[NDArray, NDArray]:
        """(E, 3) subject, predicate, object and their (E,) scores, for (n, 4) xyxy boxes.

        `learned` holds the model's (n, n, predicates) scores.
        """
        scores = np.zeros((len(boxes), len(boxes), len(self.predicates)), np.float32)
        near = neighbours(boxes, self.neighbours)[..., None]
        scores[..., : len(SPATIAL)] = near * spatial_scores(boxes)
        if velocity is not None:
            moves = near * motion_scores(boxes, velocity)
            scores[..., len(SPATIAL) : len(SPATIAL) + len(MOTION)] = moves
        learned = learned * (learned >= self.threshold)
        # A user's vocabulary may hold a name of ours, such as "above": it stays one edge.
        scores[..., self._learned] = np.maximum(scores[..., self._learned], learned)
        subject, target, predicate = np.nonzero(scores)
        return np.stack([subject, predicate, target], 1), scores[subject, target, predicate]

    def video(
        self,
        boxes: NDArray,
        ids: NDArray,
        labels: Sequence[str],
        chances: NDArray,
        checked: NDArray,
        times: NDArray,
        camera: NDArray,
        frame_size: NDArray,
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """(E, 4) t, subject slot, predicate, object slot and (E,) scores, between tracked boxes.

        `boxes` is (T, N, 4), `ids` (T, N), `times` (T,) and `camera` (T, 3). `labels` go by id,
        as do the `chances` and `checked` of `Things`.
        """
        # Shifting and scaling a whole frame changes none of its spatial or learned predicates.
        boxes = stabilise(boxes.astype(np.float64), camera)
        views = stabilise(np.r_[0, 0, frame_size], camera)[:, 0]
        velocity = velocities(boxes, ids, times, views)
        moments, distinct, steps = np.unique(times, return_index=True, return_inverse=True)
        moves = leave_their_places(boxes, ids, views, len(labels)) | (len(moments) == 1)
        things = Things(np.array(list(map(coco_name, labels))), chances, moves, checked)

        @lru_cache(maxsize=3)
        def judge(step: int) -> Judged:
            t = distinct[step]
            # In order of identity, so that a pair keeps its subject from frame to frame.
            slots = np.argsort(ids[t])[(ids[t] < 0).sum() :]
            names = [labels[identity] for identity in ids[t, slots]]
            scores = self.model.scores(boxes[t, slots], names)
            if scores.any():
                scores *= weights(boxes[t, slots], things[ids[t, slots]], self.model.predicates)
            return Judged(slots, ids[t, slots], scores)

        edges, scores = [np.empty((0, 4), int)], [np.empty(0, np.float32)]
        for t in np.flatnonzero((ids >= 0).sum(1) > 1):
            step = steps[t]
            around = [s for s in (step - 1, step + 1) if 0 <= s < len(moments)]
            close = [judge(s) for s in around if abs(moments[s] - times[t]) <= _STEADYING]
            slots = judge(step).slots
            learned = _steadied(judge(step), close)
            found, score = self.frame(boxes[t, slots], learned, velocity[t, slots])
            s, p, o = found.T
            edges.append(np.stack([np.full_like(p, t), slots[s], p, slots[o]], 1))
            scores.append(score)
        return np.concatenate(edges).astype(np.int32), np.concatenate(scores)


def _steadied(now: Judged, others: Sequence[Judged]) -> NDArray:
    """Each pair's mean scores over the frames that show both, so a passer-by holds nothing."""
    total, count = now.scores.copy(), np.ones((*now.scores.shape[:2], 1), np.float32)
    for other in others:
        _, here, there = np.intersect1d(now.ids, other.ids, True, return_indices=True)
        total[np.ix_(here, here)] += other.scores[np.ix_(there, there)]
        count[np.ix_(here, here)] += 1
    return total / count


@cache
def _vcoco() -> PredicateModel:
    return load_model(VCOCO)


def scene_graph(
    boxes: ArrayLike,
    labels: Sequence[str],
    *,
    model: str | Path | None = None,
    threshold: float | None = None,
    neighbours: int = NEIGHBOURS,
) -> list[tuple[int, str, int, float]]:
    """One frame's (subject, predicate, object, score) edges, best first.

    `boxes` is (n, 4) xyxy in any unit and `labels` holds their n names; subject and object are
    positions in both. `model` is a file from `vidgraph train-predicates` (default: V-COCO), and
    `threshold` replaces its own: 0 gives every learned score. Each box has spatial edges to its
    `neighbours` nearest boxes.
    """
    corners = np.asarray(boxes, np.float64)
    if not corners.size:
        corners = corners.reshape(0, 4)
    if corners.shape != (len(labels), 4):
        raise ValueError(f"{len(labels)} labels need ({len(labels)}, 4) boxes, not {corners.shape}")
    if not np.isfinite(corners).all() or (corners[:, 2:] < corners[:, :2]).any():
        raise ValueError("boxes must be finite [x1, y1, x2, y2] with x1 <= x2 and y1 <= y2")
    if not all(isinstance(label, str) for label in labels):
        raise TypeError('labels must be names such as "person"; look numbers up in store.labels')
    builder = GraphBuilder(_vcoco() if model is None else load_model(model), threshold, neighbours)
    edges, scores = builder.frame(corners, builder.model.scores(corners, labels))
    named = [
        (s, builder.predicates[p], o, score)
        for (s, p, o), score in zip(edges.tolist(), scores.tolist(), strict=True)
    ]
    return sorted(named, key=lambda edge: -edge[3])
