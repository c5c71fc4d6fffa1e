"""Which boxes get a slot."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

OVERLAP = 0.8


@dataclass(frozen=True)
class Selection:
    """The best `count` boxes. With a `threshold`, those that reach it, but `least` at least.

    That is the rule of bottom-up attention (Anderson et al., 2018). `suppression.fill_slots`
    applies it to detections.
    """

    count: int
    threshold: float | None = None
    least: int = 0
    overlap: float = OVERLAP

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
