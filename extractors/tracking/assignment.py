"""One-to-one matching of the rows and columns of a score matrix."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Assignment = Literal["optimal", "greedy"]


def match(scores: NDArray, how: Assignment, least: float | None = None) -> tuple[NDArray, NDArray]:
    """Rows and their columns. No pair scores `least` or less; without it, as many as can be pair.

    "greedy" takes the best remaining pair again and again; "optimal" maximises the sum.
    """
    if how == "greedy":
        rows, columns = _greedy(scores)
    else:
        from scipy.optimize import linear_sum_assignment

        # Pairs that will be dropped must all be worth the same, or they would sway the others.
        worth = scores if least is None else np.maximum(scores, least)
        rows, columns = linear_sum_assignment(worth, maximize=True)
    if least is None:
        return rows, columns
    kept = scores[rows, columns] > least
    return rows[kept], columns[kept]


def _greedy(scores: NDArray) -> tuple[NDArray, NDArray]:
    left = scores.astype(np.float64)
    rows, columns = np.empty((2, min(scores.shape)), int)
    for i in range(len(rows)):
        rows[i], columns[i] = divmod(left.argmax(), left.shape[1])
        left[rows[i]] = left[:, columns[i]] = -np.inf
    return rows, columns
