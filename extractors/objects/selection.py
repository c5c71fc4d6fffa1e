"""Which boxes get a slot."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .boxes import iou

OVERLAP = 0.8
# Two confident boxes with different labels may be a rider and the ridden, so they must all but
# coincide to count as one thing.
CONFIDENT = 0.5
COINCIDENT = 0.9


@dataclass(frozen=True)
class Selection:
    """The best `count` boxes. With a `threshold`, those that reach it, but `least` at least.

    That is the rule of bottom-up attention (Anderson et al., 2018).
    """

    count: int
    threshold: float | None = None
    least: int = 0
    overlap: float = OVERLAP

    def of_detections(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """From (K, 6) rows of xyxy, score and label, best first; a negative score marks padding.

        A box is dropped if its IoU with a better one exceeds `overlap` or, where it is confidently
        something else, `COINCIDENT`.
        """
        boxes, scores, labels = rows[:, :4], rows[:, 4], rows[:, 5]
        free = (scores >= 0) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        confident, lenient = scores >= CONFIDENT, max(self.overlap, COINCIDENT)
        kept: list[int] = []
        while len(kept) < self.count and free.any():
            best = int(free.argmax())
            kept.append(best)
            limit = np.where(confident & (labels != labels[best]), lenient, self.overlap)
            free &= np.minimum(iou(boxes[best], boxes), 1) <= limit
            free[best] = False
        return rows[kept[: self._passing(scores[kept])]]

    def of_given(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """From (k, 5) rows of xyxy and score, in any order. None is taken for a duplicate."""
        rows = rows[np.argsort(-rows[:, 4], kind="stable")]
        rows = rows[: self._passing(rows[:, 4])]
        if len(rows) > self.count and rows[self.count - 1, 4] == rows[self.count, 4]:
            raise ValueError(
                f"it has {len(rows)} boxes for {self.count} slots, and their scores do not say"
                " which to keep"
            )
        return rows[: self.count]

    def _passing(self, scores: NDArray[np.float32]) -> int:
        if self.threshold is None:
            return len(scores)
        return max(self.least, int((scores >= self.threshold).sum()))
