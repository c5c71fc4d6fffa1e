"""Turning a video's stored descriptors into vectors whose cosine tells its objects apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BANDS, WIDTH = 6, 84  # a descriptor is so many horizontal bands of so many numbers

_VARIETY = 0.6  # usual squared distance of a descriptor from the mean of many objects
_SHRINKAGE = 0.1
_OUTLYING = 2  # times the median change
_MOST_FRAMES = 256  # pairs of frames to learn from; more change nothing


def unit(vectors: NDArray) -> NDArray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class Metric:
    mean: NDArray  # (BANDS * WIDTH,)
    whitening: NDArray  # (WIDTH, WIDTH), the same for every band
    common: float

    def __call__(self, descriptors: NDArray) -> NDArray[np.float32]:
        """(n, d + 1) unit vectors for (n, d) descriptors."""
        bands = (descriptors - self.mean).reshape(-1, WIDTH) @ self.whitening
        vectors = np.full((len(descriptors), BANDS * WIDTH + 1), self.common, np.float32)
        vectors[:, :-1] = bands.reshape(descriptors.shape)
        return unit(vectors)


def fit_metric(descriptors: NDArray, usable: NDArray, frames: NDArray) -> Metric:
    """Learn, without labels, from the (T, N) `usable` of (T, N, d) descriptors in `frames`.

    Raw cosines sit in a narrow band, because everything in one video shares its light and its
    background. So the video's mean is taken out, and the directions in which one object changes
    from frame to frame (pose, what is behind it) are scaled down.
    """
    frames = frames[usable[frames].any(1)]
    identity = np.eye(WIDTH, dtype=np.float32)
    if not len(frames):
        return Metric(np.zeros(BANDS * WIDTH, np.float32), identity, 0.0)
    starts = np.arange(0, len(frames), -(-len(frames) // _MOST_FRAMES))
    first, second = (
        [descriptors[t, usable[t]].astype(np.float32) for t in frames[at]]
        for at in (starts, starts[starts + 1 < len(frames)] + 1)
    )
    sample = np.concatenate(first)
    mean = sample.mean(0)
    changes = [_changes(a - mean, b - mean) for a, b in zip(first, second, strict=False)]
    change = np.concatenate([sample[:0], *changes])
    if len(change):  # the largest are likely two objects, whose difference must not be learned away
        lengths = np.linalg.norm(change, axis=1)
        change = change[lengths <= _OUTLYING * np.median(lengths)]
    change = change.reshape(-1, WIDTH)
    scatter = change.T @ change
    # With few changes seen, this stays close to no whitening at all.
    floor = (_SHRINKAGE + WIDTH / max(len(change), 1)) * np.trace(scatter) / WIDTH + 1e-6
    strengths, directions = np.linalg.eigh(scatter)
    whitening = directions / np.sqrt(strengths / floor + 1)

    # In a video of k objects the mean holds a k-th of what makes each distinct: with a single
    # object, all of it, which leaves only noise to compare. One constant coordinate gives it back.
    spread = (sample - mean).reshape(-1, WIDTH)
    gain = (np.square(spread @ whitening).sum() + 1e-6) / (np.square(spread).sum() + 1e-6)
    return Metric(mean, whitening, float(np.sqrt(gain * _VARIETY * len(first) / len(sample))))


def _changes(before: NDArray, after: NDArray) -> NDArray:
    """(m, d) differences between boxes that are each other's best match."""
    cosine = unit(before) @ unit(after).T
    best = cosine.argmax(1)
    mutual = cosine.argmax(0)[best] == np.arange(len(before))
    return after[best[mutual]] - before[mutual]
