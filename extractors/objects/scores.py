"""Putting detectors' scores on one scale: that of a softmax over classes, as in DETR and R-CNNs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# On each scale, the score of a doubtful box and that of a likely one. They follow the thresholds
# that such models are commonly run with.
SCALES = {
    "softmax": (0.5, 0.8),
    "sigmoid": (0.3, 0.4),  # trained with a focal loss: RT-DETR, D-FINE, Deformable DETR
    "grounded": (0.2, 0.25),  # Grounding DINO, OmDet
    "contrastive": (0.08, 0.1),  # OWL-ViT, OWLv2
}
_NEARLY_CERTAIN = 1 - 1e-6  # a score that rounded to 1 would be taken for ground truth


def log_odds(chances: ArrayLike) -> NDArray:
    chance = np.clip(np.asarray(chances, np.float64), 1e-7, 1 - 1e-7)
    return np.log(chance / (1 - chance))


def chance_of(odds: ArrayLike) -> NDArray:
    """The inverse of `log_odds`."""
    return (1 + np.tanh(np.asarray(odds) / 2)) / 2


def rescaled(scores: NDArray, scale: str) -> NDArray:
    """Scores of the named scale, on that of a softmax. Their order stays, and so do 0 and 1."""
    if scale == "softmax":
        return scores
    (low, high), (new_low, new_high) = log_odds(SCALES[scale]), log_odds(SCALES["softmax"])
    moved = chance_of(new_low + (log_odds(scores) - low) * (new_high - new_low) / (high - low))
    moved = moved.clip(max=_NEARLY_CERTAIN)
    return np.where((scores > 0) & (scores < 1), moved, scores).astype(scores.dtype)
