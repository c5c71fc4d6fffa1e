"""How well a video's frames match a text, and where. Vectors are of unit length."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

REACH = 15  # frames on each side of the best one that count for a video
SHARPNESS = 0.05  # the difference of cosines that makes a frame weigh e times as much
# Some videos come close to every text. They lose this share of their match with everyday texts,
# which is a soft maximum at the second temperature.
LOWERING, EVERYDAY_SHARPNESS = 0.6, 0.02
LEAST_RANGE = 0.05  # of a video's cosines: smaller differences are mostly noise


class Query(NamedTuple):
    vector: Floats  # (D,)
    everyday: Floats  # (n, D): texts of no subject in particular, from the same model


def pooled(frames: Floats, texts: Floats) -> Floats:
    """(n,): each text's cosine with the mean of the (T, D) frames, weighted by their match."""
    cosines = np.vecdot(texts[:, None], frames)  # a matrix product would wake BLAS's threads
    weights = np.exp((cosines - cosines.max(1, keepdims=True)) / SHARPNESS)
    lengths = np.sqrt((weights @ (frames @ frames.T) * weights).sum(1))
    return np.asarray((weights * cosines).sum(1) / lengths.clip(1e-9))


def match(frames: Floats, best: int, query: Query) -> tuple[float, float]:
    """A video's match round its `best` frame, and the deviation of everyday texts' matches."""
    near = frames[max(0, best - REACH) : best + REACH + 1]
    usual, [own] = pooled(near, query.everyday), pooled(near, query.vector[None])
    likes_all = EVERYDAY_SHARPNESS * np.log(np.exp(usual / np.float64(EVERYDAY_SHARPNESS)).mean())
    return float(own - LOWERING * likes_all), float(usual.std())


def relevance(cosines: Floats) -> Floats:
    """A video's frames from 1, for its best, down to 0 at the least."""
    return np.asarray(1 - (cosines.max() - cosines) / max(float(np.ptp(cosines)), LEAST_RANGE))


def run_round(best: int, relevant: NDArray[np.bool_]) -> tuple[int, int]:
    """The first and last of the relevant frames that are next to `best`."""
    others = np.r_[-1, np.flatnonzero(~relevant), len(relevant)]
    return int(others[others < best][-1]) + 1, int(others[others > best][0]) - 1


def spread_out(worth: Floats, times: Floats, frames: Floats, count: int) -> list[tuple[int, float]]:
    """Rows with their scores, by maximal marginal relevance (Carbonell and Goldstein, 1998).

    A frame repeats a chosen one as far as it is near it in time, or looks the same.
    """
    radius = max(float(np.ptp(times)) / (2 * count), 1e-6)
    repeats, chosen = np.zeros(len(worth)), list[tuple[int, float]]()
    while len(chosen) < min(count, len(worth)):
        scores = worth - repeats / 2
        chosen.append((row := int(scores.argmax()), float(scores[row])))
        near = np.exp(-np.abs(times - times[row]) / radius)
        same = ((frames @ frames[row] - 0.9) * 10).clip(0, 1)
        repeats = np.maximum(repeats, (2 * near + same) / 3)
        repeats[row] = np.inf
    return chosen
